// Small charts of the history. Each shows its latest value, or the one under the pointer.

import { byId, h, render } from "./dom.js";
import * as format from "./format.js";

const MINUTE_MS = 60000;
const [WIDTH, HEIGHT] = [300, 100];

// One that is `sparse` has values only while requests begin or run, and shows its last.
const LATENCY = { write: format.seconds, hue: "latency", sparse: true };
const RATE = { write: format.tokenRate, hue: "throughput" };
const SHARE = { write: format.percent, hue: "cache", top: 1 };
const CHARTS = [
  { key: "generated", title: "Generation", ...RATE },
  { key: "firstToken", title: "Time to first token", ...LATENCY },
  { key: "reuse", title: "Prefix cache hits", ...SHARE, sparse: true },
  { key: "prompt", title: "Prompts", ...RATE },
  { key: "interToken", title: "Inter-token latency", ...LATENCY },
  { key: "kvCache", title: "KV cache in use", ...SHARE },
];

let pointer = null; // From 0 at a chart's left to 1 at its right.

// The next of 1, 2, 5, 10 and so on.
function roundUp(value) {
  const decade = 10 ** Math.floor(Math.log10(value));
  return decade * [1, 2, 5, 10].find((step) => step * decade >= value);
}

// The stretches in which every point has a value, as coordinates.
function stretches(points, key, x, y) {
  const all = [[]];
  for (const point of points) {
    if (point[key] === undefined) all.push([]);
    else all.at(-1).push([x(point), y(point[key])].map((each) => each.toFixed(1)));
  }
  return all.filter((stretch) => stretch.length > 0);
}

function drawChart(chart, points, minutes, redraw) {
  const { key, write } = chart;
  const known = points.filter((point) => point[key] !== undefined);
  const top = chart.top ?? roundUp(Math.max(0, ...known.map((point) => point[key])) || 1);
  const x = (point) => WIDTH * (1 - (points.at(-1).time - point.time) / (minutes * MINUTE_MS));
  const lines = stretches(points, key, x, (value) => HEIGHT * (1 - value / top));
  const latest = (chart.sparse ? known : points).at(-1);
  const shown = pointer === null ? latest : points.findLast((point) => x(point) <= pointer * WIDTH);
  const [value, unit] = shown?.[key] === undefined ? ["–"] : write(shown[key]).split(" ");
  const point = (event) => {
    const box = event.currentTarget.getBoundingClientRect();
    pointer = event.type === "pointerleave" ? null : (event.clientX - box.left) / box.width;
    redraw();
  };
  return h("figure.card.chart", { id: `chart-${key}`, class: chart.hue },
    h("figcaption", {}, h("h2", {}, chart.title), h("span.value", {}, value, h("small", {}, unit))),
    h("svg", {
      viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
      preserveAspectRatio: "none",
      "aria-hidden": true,
      onpointermove: point,
      onpointerleave: point,
    },
      h("path.grid", { d: [0, 0.5, 1].map((level) => `M0,${level * HEIGHT}H${WIDTH}`).join("") }),
      h("path.area", {
        d: lines.map((line) => `M${line[0][0]},${HEIGHT}L${line.join("L")}V${HEIGHT}`).join(""),
      }),
      h("path.line", { d: lines.map((line) => `M${line.join("L")}h0`).join("") }),
      pointer !== null && h("path.cursor", { d: `M${pointer * WIDTH},0V${HEIGHT}` })),
    h("div.axis", {},
      h("span", {}, `last ${minutes} min`),
      h("span", {}, known.length > 0 && `0 to ${write(top)}`)));
}

export function showCharts(history) {
  const { points } = history;
  const span = points.length > 0 ? points.at(-1).time - points[0].time : 0;
  const minutes = Math.max(1, Math.ceil(span / MINUTE_MS));
  const redraw = () => showCharts(history);
  render(byId("charts"), CHARTS.map((chart) => drawChart(chart, points, minutes, redraw)));
}
