// The plots of the page's sections, each a Plot of plot/lines.py.
import { fileStem } from "files";
import { AXIS, byId, FONT, plain } from "page";
import { Plotly } from "plotly";

const DASHES = { solid: "solid", dashed: "dash", dotted: "dot" };
const HEIGHT_PIXELS = 290;
const LEGEND_ROW_PIXELS = 20;
const LETTERS_IN_A_ROW = 44;
// With more ticks, Plotly would label each of 1 to 9 in a decade, and they would overlap.
const LOGARITHMIC = { type: "log", tickformat: ".3~g", nticks: 3 };
const CONFIG = { responsive: true, displaylogo: false, modeBarButtons: [["toImage"]] };

function trace({ x, y, color, label, stroke, dots }) {
  const mode = [stroke !== "none" && "lines", dots && "markers"].filter(Boolean).join("+");
  const line = { color, dash: DASHES[stroke], width: 1.5 };
  return { x, y, mode, line, marker: { color, size: 4.5 }, name: plain(label), showlegend: Boolean(label) };
}

function shading({ shades, x_limits: [left], y_limits: [bottom] }) {
  const colorscale = [[0, "white"], [1, "black"]];
  return { type: "heatmap", z: shades, x0: left + 0.5, y0: bottom + 0.5, zmin: 0, zmax: 1, colorscale, showscale: false };
}

function layoutOf(plot) {
  const upright = { yref: "paper", y0: 0, y1: 1 };
  const letters = plot.lines.reduce((sum, { label }) => sum + (label ? label.length + 9 : 0), 0);
  const legendPixels = plot.legend ? LEGEND_ROW_PIXELS * Math.ceil(letters / LETTERS_IN_A_ROW) : 0;
  const across = plot.x_limits ? { range: plot.x_limits } : { autorange: plot.falling ? "reversed" : true };
  const up = plot.logarithmic ? LOGARITHMIC : { range: plot.y_limits, zeroline: true };
  return {
    font: FONT,
    height: HEIGHT_PIXELS + legendPixels,
    margin: { l: 60, r: 8, t: 8 + legendPixels, b: 44 },
    dragmode: false,
    showlegend: plot.legend,
    legend: { orientation: "h", y: 1.01, yanchor: "bottom" },
    xaxis: { ...AXIS, ...across, title: { text: plain(plot.x_label), standoff: 4 } },
    yaxis: { ...AXIS, ...up, title: { text: plain(plot.y_label), standoff: 4 }, zerolinecolor: "#c9ccd1" },
    shapes: [
      ...plot.dividers.map((x) => ({ ...upright, type: "line", x0: x, x1: x, line: { color: "#999999", width: 1 } })),
      ...plot.bands.map((x) => ({ ...upright, type: "rect", x0: x - 0.5, x1: x + 0.5, fillcolor: "#ff000040", line: { width: 0 } })),
    ],
  };
}

const plots = JSON.parse(byId("plots-data").textContent);
for (const [index, place] of document.querySelectorAll(".plot").entries()) {
  await new Promise((resume) => setTimeout(resume)); // the viewer answers in between
  const plot = plots[index];
  const filename = fileStem([place.closest("section")?.querySelector("h2")?.textContent, plot.title]);
  const config = { ...CONFIG, toImageButtonOptions: { format: "svg", filename } };
  await Plotly.newPlot(place, plot.shades ? [shading(plot)] : plot.lines.map(trace), layoutOf(plot), config);
}
