// Draws the server's figures in the page's theme, and keeps them fresh without losing the zoom.

const REFRESH_MS = 3000;
const TIMEOUT_MS = 20000;
const board = document.querySelector("[data-charts], [data-charts-from]");
const zoomTools = document.getElementById("zoom");
const touch = matchMedia("(pointer: coarse)").matches;
const CONFIG = { displayModeBar: false, responsive: true, showTips: false, doubleClick: false, showAxisDragHandles: false };

let figures = {};
let zoom = null; // A range of wall-clock times that all the time axes share.

function layoutOf({ xaxis = {}, yaxis = {}, ...own }) {
  const axis = { automargin: true, zeroline: false, zerolinecolor: "var(--line-strong)", ticklabelstandoff: 6 };
  const overTime = xaxis.type === "date";
  return {
    uirevision: "kept",
    font: { family: getComputedStyle(board).fontFamily, size: 11.5, color: "var(--muted)" },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    margin: { l: 48, r: 12, t: 18, b: 8 },
    barmode: "relative",
    dragmode: overTime && !touch ? "zoom" : false, // On a phone, a drag scrolls the page.
    hovermode: overTime ? "x unified" : "x",
    hoverlabel: { bgcolor: "var(--surface)", bordercolor: "var(--line-strong)", font: { color: "var(--ink)" }, namelength: 40 },
    showlegend: true,
    legend: { orientation: "h", traceorder: "normal", x: 0, y: 0, yref: "container", yanchor: "bottom", itemdoubleclick: false },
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
      ...(overTime && zoom && { range: zoom }),
    },
    yaxis: { ...axis, gridcolor: "var(--line)", fixedrange: true, nticks: 6, ...yaxis },
    ...own,
  };
}

// Plotly needs plain colours, so the browser works out what each of the stylesheet's tokens is in this theme.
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
  return JSON.parse(themed);
}

function setZoom(range) {
  zoom = range;
  zoomTools.hidden = !zoom;
  if (zoom) {
    const [start, end] = zoom.map((time) => time.replace(" ", "T").slice(0, 19));
    zoomTools.querySelector("a").search = new URLSearchParams({ start, end });
  }
  draw();
}

function followZoom(plot) {
  plot.on("plotly_relayout", (change) => {
    const range = change["xaxis.range"] ?? [change["xaxis.range[0]"], change["xaxis.range[1]"]];
    if (range[0] && plot.layout.xaxis.type === "date") setZoom([...range]);
  });
  plot.on("plotly_doubleclick", () => zoom && setZoom(null));
}

let pressed = false;

async function drawChart(chart) {
  const figure = figures[chart.dataset.chart];
  if (!figure) return;
  const [plot, blank] = chart.children;
  plot.setAttribute("aria-label", figure.summary);
  plot.hidden = !figure.data.length;
  blank.hidden = !plot.hidden;
  blank.textContent = figure.summary;
  if (plot.hidden) return;
  const { data, layout } = inTheme({ data: figure.data, layout: layoutOf(figure.layout) });
  // The zoom is kept here and not by Plotly, which would also keep it after a reset.
  layout.xaxis.uirevision = String(zoom);
  data.forEach((trace) => (trace.uid = [...trace.name].map((sign) => sign.codePointAt(0)).join("-")));
  const state = JSON.stringify([data, layout]);
  if (plot.drawn === state) return;
  const isNew = !plot.drawn;
  plot.drawn = state;
  await Plotly.react(plot, data, layout, CONFIG);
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

await document.fonts.ready; // Plotly measures its labels.
if (board.dataset.chartsFrom) {
  refresh();
} else {
  figures = JSON.parse(board.dataset.charts);
  draw();
}
