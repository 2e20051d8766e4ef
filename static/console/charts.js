// Draws the server's figures in the page's theme, and keeps them fresh without losing the zoom.

const REFRESH_MS = 3000;
const TIMEOUT_MS = 20000;
const board = document.querySelector("[data-charts], [data-charts-from]");
const zoomTools = document.getElementById("zoom");
const touch = matchMedia("(pointer: coarse)").matches;
const CONFIG = { displayModeBar: false, responsive: true, showTips: false, doubleClick: false, showAxisDragHandles: false };

let figures = {};
let pressed = false;
let zoom = null; // A range of wall-clock times that all the time axes share.

function layoutOf({ xaxis = {}, yaxis = {}, yaxis2, ...own }) {
  const axis = { automargin: true, zeroline: false, zerolinecolor: "var(--line-strong)", ticklabelstandoff: 6 };
  const upright = { ...axis, gridcolor: "var(--line)", fixedrange: true, nticks: 6 };
  const overTime = xaxis.type === "date";
  return {
    font: { family: getComputedStyle(board).fontFamily, size: 11.5, color: "var(--muted)" },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    margin: { l: 48, r: 12, t: 18, b: 26 },
    dragmode: overTime && !touch ? "zoom" : false, // On a phone, a drag scrolls the page.
    hovermode: overTime ? "x unified" : "x",
    hoversubplots: "axis",
    hoverlabel: { bgcolor: "var(--surface)", bordercolor: "var(--line-strong)", font: { color: "var(--ink)" }, namelength: -1 },
    showlegend: false,
    xaxis: {
      ...axis,
      showgrid: false,
      showline: true,
      linecolor: "var(--line-strong)",
      tickangle: 0,
      spikecolor: "var(--line-strong)",
      spikethickness: -2,
      spikedash: "solid",
      ...(overTime && {
        hoverformat: "%-d %b %Y, %H:%M:%S",
        tickformatstops: [
          { dtickrange: [null, 59999], value: "%H:%M:%S" },
          { dtickrange: [60000, 3600000], value: "%H:%M" },
          { dtickrange: [3600001, 86399999], value: "%a %H:%M" },
          { dtickrange: [86400000, null], value: "%-d %b" },
        ],
      }),
      ...xaxis,
      title: { ...xaxis.title, font: { size: 11.5 }, standoff: 6 },
      ...(overTime && zoom && { range: zoom }),
    },
    yaxis: { ...upright, ...yaxis },
    ...(yaxis2 && { yaxis2: { ...upright, ...yaxis2 } }),
    ...own,
  };
}

// The figure as JSON. Plotly needs plain colours, so the browser works out what each token is in this theme.
function inTheme(figure) {
  const probe = board.appendChild(document.createElement("i"));
  const known = new Map();
  const plain = (colour) => {
    probe.style.color = `color-mix(in srgb, ${colour} 100%, transparent)`;
    const [red, green, blue, alpha = 1] = getComputedStyle(probe).color.match(/[\d.]+(e-\d+)?/g).map(Number);
    return `rgba(${[red, green, blue].map((part) => Math.round(255 * part))},${alpha})`;
  };
  const themed = JSON.stringify(figure, (key, value) => {
    if (!key.endsWith("color") || typeof value !== "string") return value;
    return known.get(value) ?? known.set(value, plain(value)).get(value);
  });
  probe.remove();
  return themed;
}

// Plotly knows only wall clocks, and an address holds instants. The page's zone need not be the browser's.
const wallClock = new Intl.DateTimeFormat("sv", { timeZone: document.body.dataset.zone, dateStyle: "short", timeStyle: "medium" });
const asUtc = (wall) => Date.parse(`${wall.replace(" ", "T")}${wall.includes(":") ? "" : "T00:00"}Z`);

function instantOf(wall) {
  const offsetAt = (at) => asUtc(wallClock.format(at)) - at;
  const shown = Math.round(asUtc(wall) / 1000) * 1000;
  return new Date(shown - offsetAt(shown - offsetAt(shown))).toISOString().replace(".000", "");
}

function zoomInAddress() {
  const ends = new URLSearchParams(location.search).get("zoom")?.split(",") ?? [];
  return ends.length === 2 && Date.parse(ends[0]) < Date.parse(ends[1]) ? ends : null;
}

function showZoom() {
  const ends = zoomInAddress();
  zoom = ends?.map((end) => wallClock.format(Date.parse(end))) ?? null;
  zoomTools.hidden = !zoom;
  if (!zoom) return;
  const query = new URLSearchParams(location.search);
  for (const name of ["range", "zoom", "start", "end"]) query.delete(name);
  zoomTools.querySelector("a").search = new URLSearchParams([["start", ends[0]], ["end", ends[1]], ...query]);
}

function setZoom(range) {
  const address = new URL(location);
  if (range) address.searchParams.set("zoom", range.map(instantOf).join());
  else address.searchParams.delete("zoom");
  history.replaceState(null, "", address);
  showZoom();
  draw();
}

function followZoom(plot) {
  plot.on("plotly_relayout", (change) => {
    const range = change["xaxis.range"] ?? [change["xaxis.range[0]"], change["xaxis.range[1]"]];
    if (range[0] && plot.layout.xaxis.type === "date") setZoom([...range]);
  });
  plot.on("plotly_doubleclick", () => zoom && setZoom(null));
}

function keyShape({ fillcolor, mode, line }) {
  if (fillcolor) return "area";
  if (mode === "markers") return "dot";
  const dash = parseInt(line.dash);
  return dash > 2 ? "dashed" : dash ? "dotted" : "solid";
}

// Plotly's own legend cannot be reached by keyboard, and takes half of a phone's chart.
function legendEntry(trace) {
  const entry = Object.assign(document.createElement("button"), { type: "button", name: trace.name, ariaPressed: "true" });
  const key = entry.appendChild(document.createElement("i"));
  key.className = keyShape(trace);
  key.style.color = trace.fillcolor ?? trace.line?.color ?? trace.marker.color;
  entry.append(new DOMParser().parseFromString(trace.name, "text/html").body.textContent); // Undoes the escaping.
  entry.addEventListener("click", () => {
    entry.ariaPressed = String(entry.ariaPressed === "false");
    draw();
  });
  return entry;
}

function visibleTraces(legend, traces) {
  const names = (named) => JSON.stringify([...named].map((each) => each.name));
  if (names(legend.children) !== names(traces)) legend.replaceChildren(...traces.map(legendEntry));
  return traces.filter((_, at) => legend.children[at].ariaPressed === "true");
}

async function drawChart(chart) {
  const figure = figures[chart.dataset.chart];
  if (!figure) return;
  const [plot, legend, blank] = chart.children;
  plot.ariaLabel = blank.textContent = figure.summary;
  plot.hidden = legend.hidden = !figure.data.length;
  blank.hidden = !plot.hidden;
  if (plot.hidden) return;
  // Left to itself, Plotly gives no name in the hover label of a lone trace.
  const data = visibleTraces(legend, figure.data).map((trace) => ({ hoverinfo: "x+y+name", ...trace }));
  const themed = inTheme({ data, layout: layoutOf(figure.layout) });
  if (plot.drawn === themed) return;
  const isNew = !plot.drawn;
  plot.drawn = themed;
  await Plotly.react(plot, { ...JSON.parse(themed), config: CONFIG });
  if (isNew) followZoom(plot);
}

async function draw() {
  for (const chart of board.querySelectorAll("[data-chart]")) {
    if (!pressed) await drawChart(chart); // A redraw would end a drag.
    await new Promise(setTimeout); // Lets the page answer keys and clicks between two charts.
  }
}

async function refresh() {
  const began = performance.now();
  try {
    if (document.hidden && Object.keys(figures).length) return;
    const reply = await fetch(board.dataset.chartsFrom, { redirect: "error", signal: AbortSignal.timeout(TIMEOUT_MS) });
    figures = await reply.json();
    board.classList.remove("stale");
    await draw();
  } catch {
    board.classList.add("stale");
  } finally {
    setTimeout(refresh, Math.max(REFRESH_MS - (performance.now() - began), REFRESH_MS / 3));
  }
}

board.addEventListener("pointerdown", () => (pressed = true));
for (const end of ["pointerup", "pointercancel"]) addEventListener(end, () => (pressed = false));
document.addEventListener("theme", draw);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
zoomTools?.querySelector("button").addEventListener("click", () => setZoom(null));
board.querySelector("[data-keeps-zoom]")?.addEventListener("formdata", ({ formData }) => zoom && formData.set("zoom", zoomInAddress()));
if (zoomTools) showZoom();

await document.fonts.ready; // Plotly measures its labels.
if (board.dataset.chartsFrom) {
  refresh();
} else {
  figures = JSON.parse(board.dataset.charts);
  draw();
}
