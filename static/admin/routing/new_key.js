const secret = document.getElementById("secret");
const copy = document.querySelector("button[name=copy]");

// Reloading the page must not post the form again and make a second key.
history.replaceState(null, "", "../");

copy.addEventListener("click", async () => {
  getSelection().selectAllChildren(secret);
  // Browsers offer the clipboard only over HTTPS and on localhost.
  await navigator.clipboard?.writeText(secret.textContent);
  copy.querySelector("[role=status]").textContent = navigator.clipboard ? "Copied" : "Now press Ctrl+C";
});
