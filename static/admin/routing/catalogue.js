// Suggests a model's prices and context size as its name and endpoint are typed.
document.addEventListener("DOMContentLoaded", () => {
  const FIELDS = ["input_usd_per_mtok", "output_usd_per_mtok", "cached_input_usd_per_mtok", "context_tokens"];
  const field = (name) => document.getElementById(`id_${name}`);
  const hint = document.getElementById("catalogue");
  if (!hint || !field(FIELDS[0])) return;

  const [text, button] = hint.children;
  field(FIELDS[0]).closest(".form-rows").before(hint);
  let listing = null;
  let latest = 0;

  const listed = (name) => String(listing[name] ?? "");
  const differs = (name) => listed(name) !== "" && (field(name).value === "" || +field(name).value !== listing[name]);

  function show() {
    hint.hidden = !listing;
    if (!listing) return;
    const size = listing.context_tokens ? `, ${listing.context_tokens.toLocaleString("en")} tokens of context` : "";
    text.textContent =
      `${listing.provider} lists ${listing.model} at $${listing.input_usd_per_mtok} in and ` +
      `$${listing.output_usd_per_mtok} out per million tokens${size}. Check it against your own bill.`;
    button.hidden = !FIELDS.some(differs);
  }

  async function lookUp() {
    const asked = ++latest;
    const model = field("upstream_model").value || field("name")?.value || hint.dataset.name;
    const reply = await fetch(`${hint.dataset.url}?${new URLSearchParams({ model, base_url: field("base_url").value })}`);
    const found = reply.ok && !reply.redirected ? (await reply.json()).listing : null;
    if (asked !== latest) return;
    listing = found;
    show();
  }

  button.addEventListener("click", () => {
    for (const name of FIELDS.filter(differs)) field(name).value = listed(name);
    show();
  });
  let pause;
  for (const name of ["name", "upstream_model", "base_url"]) {
    field(name)?.addEventListener("input", () => {
      clearTimeout(pause);
      pause = setTimeout(lookUp, 250);
    });
  }
  for (const name of FIELDS) field(name).addEventListener("input", show);
  lookUp();
});
