// What every page does: follow the visitor's time zone and theme, stay live, and answer keys.

const YEAR_S = 365 * 86400;
const root = document.documentElement;

function remember(name, value) {
  document.cookie = `${name}=${encodeURIComponent(value)}; path=/; max-age=${YEAR_S}; samesite=lax`;
}

// Returns whether the page is being loaded again, in the browser's zone.
function followZone() {
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const known = () => document.cookie.split("; ").includes(`slar_zone=${encodeURIComponent(zone)}`);
  if (known()) return false;
  remember("slar_zone", zone);
  const shownIn = document.body.dataset.zone;
  const differs = known() && Boolean(shownIn) && shownIn !== zone;
  if (differs) location.reload();
  return differs;
}

// A form sends times without their offset. The address that is copied must mean the same period in any zone.
function showAddress() {
  const query = document.querySelector("[data-address]")?.dataset.address;
  if (query?.length > 1) history.replaceState(null, "", query + location.hash);
}

function switchTheme() {
  const systemTheme = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const theme = (root.dataset.theme || systemTheme) === "dark" ? "light" : "dark";
  root.dataset.theme = theme === systemTheme ? "" : theme; // Back at the system's theme, it follows the system again.
  remember("slar_theme", root.dataset.theme);
  document.dispatchEvent(new Event("theme"));
}

async function copySnippet(button) {
  const code = button.parentElement.querySelector("code");
  const note = button.querySelector("[role=status]");
  if (navigator.clipboard) {
    await navigator.clipboard.writeText(code.textContent);
    note.textContent = "Copied";
  } else {
    getSelection().selectAllChildren(code); // Browsers keep the clipboard from pages on plain HTTP.
    note.textContent = "Selected";
  }
}

document.addEventListener("click", ({ target }) => {
  if (target.closest("[data-switch-theme]")) switchTheme();
  if (target.closest("[data-print]")) print();
  if (target.closest("[data-copy]")) copySnippet(target.closest("[data-copy]"));
  document.querySelectorAll(".menu[open]").forEach((menu) => (menu.open = menu.contains(target)));
});

document.addEventListener("change", ({ target }) => target.closest("[data-submit-on-change]")?.requestSubmit());

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") document.querySelector(".menu[open] summary")?.click();
  // A key that is held down must not answer audits that nobody has read.
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("input, select, textarea") || !/^[a-z]$/i.test(event.key)) return;
  document.querySelector(`[aria-keyshortcuts="${event.key.toLowerCase()}"]`)?.click();
});

// A page stays live by fetching itself; htmx puts each part that is marked hx-swap-oob in the place of the old one.

const STOPS = "a, button, summary, [tabindex]";
const places = new Map();
const isPoll = (event) => event.detail.requestConfig?.elt.id === "poll";

document.addEventListener("visibilitychange", () => document.hidden || document.dispatchEvent(new Event("wake")));

document.addEventListener("htmx:configRequest", ({ detail }) => {
  // A tab in the background needs only the alert count for its title.
  if (detail.elt.id === "poll" && document.hidden) detail.path = detail.elt.dataset.pulse;
});

// A stop is known by what it does and where it stands. Its position alone would pass to another alert's button.
function stopsIn(part) {
  const stops = new Map();
  for (const stop of part.querySelectorAll(STOPS)) {
    let key = [stop.closest("[id]").id, stop.tagName, stop.pathname, stop.name, stop.value].join(" ");
    while (stops.has(key)) key += "+";
    stops.set(key, stop);
  }
  return stops;
}

document.addEventListener("htmx:oobBeforeSwap", ({ detail }) => {
  const part = detail.target;
  const selection = getSelection();
  if (part.matches(":active, :has(.menu[open])") || (!selection.isCollapsed && part.contains(selection.anchorNode))) {
    detail.shouldSwap = false; // It would swallow a click, an open menu, or the text that is being copied.
    return;
  }
  const stops = [...stopsIn(part)];
  places.set(part.id, {
    held: part.contains(document.activeElement),
    focused: stops.find(([, stop]) => stop === document.activeElement)?.[0],
    scrolls: stops.map(([key, stop]) => [key, stop.scrollLeft, stop.scrollTop]),
  });
});

document.addEventListener("htmx:afterSwap", () => {
  for (const [id, { held, focused, scrolls }] of places) {
    const part = document.getElementById(id);
    const stops = stopsIn(part);
    for (const [key, left, top] of scrolls) if (left || top) stops.get(key)?.scrollTo(left, top);
    // Where the stop has gone, the part itself takes the focus, so that Enter does nothing and Tab starts from it.
    if (held && !stops.has(focused)) part.tabIndex = -1;
    if (held) (stops.get(focused) ?? part).focus({ preventScroll: true });
  }
  places.clear();
  const alerts = document.getElementById("alert-count").dataset.count;
  document.title = document.title.replace(/^(\(\d+\) )?/, alerts ? `(${alerts}) ` : "");
  const icon = document.querySelector("link[rel=icon]");
  const wanted = icon.href.replace(/[^/]*$/, alerts ? "logo-alert.svg" : "logo.svg");
  if (icon.href !== wanted) icon.href = wanted;
});

document.addEventListener("htmx:afterRequest", (event) => {
  const notice = isPoll(event) ? document.getElementById("offline") : document.querySelector("[data-failure]");
  if (notice) notice.hidden = Boolean(event.detail.successful);
});

if (!followZone()) showAddress();
