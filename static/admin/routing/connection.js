// Tries the endpoints as they stand in the form, saved or not.
document.addEventListener("DOMContentLoaded", () => {
  const hint = document.getElementById("connection");
  const address = document.getElementById("id_base_url");
  if (!hint || !address) return;

  const [button, status] = hint.children;
  [...document.querySelectorAll("[name$=base_url]")].at(-1).closest("fieldset").after(hint);
  hint.hidden = false;

  button.addEventListener("click", async () => {
    const body = new FormData(address.form);
    if (!body.has("name")) body.set("name", hint.dataset.name);
    button.disabled = true;
    hint.dataset.works = "";
    status.textContent = "Waiting for the endpoint…";
    try {
      const trial = await (await fetch(hint.dataset.url, { method: "POST", body })).json();
      hint.dataset.works = trial.works;
      status.textContent = trial.report;
    } catch {
      status.textContent = "The console did not answer. Reload the page and try again.";
    }
    button.disabled = false;
  });
});
