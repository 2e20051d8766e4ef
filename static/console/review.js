// A second press or click must not answer the audit that the first has only just brought up.

const READING_MS = 600;
let timer;

const answers = () => document.querySelectorAll("#say-yes, #say-no, #skip");

function hold() {
  answers().forEach((button) => (button.ariaDisabled = "true"));
  clearTimeout(timer);
  timer = setTimeout(() => answers().forEach((button) => (button.ariaDisabled = null)), READING_MS);
}

document.addEventListener("htmx:afterSwap", ({ detail }) => detail.requestConfig?.elt.id === "review" && hold());

document.addEventListener(
  "click",
  (event) => {
    if (!event.target.closest('#review [aria-disabled="true"]')) return;
    event.preventDefault();
    hold(); // Someone who keeps pressing is not reading.
  },
  { capture: true },
);
