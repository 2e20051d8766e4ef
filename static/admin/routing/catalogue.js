// Suggests a model's prices and context size as its name and endpoint are typed.
document.addEventListener("DOMContentLoaded", () => {
  const field = (name) => document.getElementById(`id_${name}`);
  const hint = document.getElementById("catalogue");
  if (!hint || !field("input_usd_per_mtok")) return;

  const [text, button] = hint.children;
  field("input_usd_per_mtok").closest(".form-rows").before(hint);
  let listing = null;
  let latest = 0;

  const listed = (name) => String(listing.settings[name] ?? "");
  const differs = (name) => listed(name) !== "" && (field(name).value === "" || +field(name).value !== listing.settings[name]);

  function show() {
    hint.hidden = !listing;
    if (!listing) return;
    const { settings } = listing;
    const count = (name) => settings[name].toLocaleString("en");
    const size =
      (settings.cache_write_usd_per_mtok ? `, $${settings.cache_write_usd_per_mtok} for cache writes` : "") +
      (settings.long_above_tokens ? `, more above ${count("long_above_tokens")} tokens` : "") +
      (settings.context_tokens ? `, ${count("context_tokens")} tokens of context` : "");
    text.textContent =
      `${listing.provider} lists ${listing.model} at $${settings.input_usd_per_mtok} in and ` +
      `$${settings.output_usd_per_mtok} out per million tokens${size}. Check it against your own bill.`;
    button.hidden = !Object.keys(settings).some(differs);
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
    for (const name of Object.keys(listing.settings).filter(differs)) field(name).value = listed(name);
    show();
  });
  let pause;
  for (const name of ["name", "upstream_model", "base_url"]) {
    field(name)?.addEventListener("input", () => {
      clearTimeout(pause);
      pause = setTimeout(lookUp, 250);
    });
  }
  hint.closest("form").addEventListener("input", show);
  lookUp();
});
