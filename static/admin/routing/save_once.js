// A second click on Save would discard the reply to the first, which may be the only sight of a new key.

const PATIENCE_MS = 10_000; // After this the first may have been lost, and the user may try again.
let sentAt = -Infinity;

document.querySelector("#content-main form").addEventListener("submit", (event) => {
  if (event.timeStamp - sentAt < PATIENCE_MS) event.preventDefault();
  else sentAt = event.timeStamp;
});
