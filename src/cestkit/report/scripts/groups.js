// What the pages of a cohort and of a comparison share: a point for each subject, and figures that can be downloaded.
import { COLUMN_PIXELS, saveFigure } from "files";
import { AXIS, byId, FONT, joined, plain } from "page";
import { Plotly } from "plotly";

const PRINT_HEIGHT_PIXELS = 320;
const SCATTER = 0.3;
const GOLDEN_RATIO = 0.618;
const shown = new Map();

export const withUnit = ({ quantity, unit }) => plain(joined([quantity, unit && `(${unit})`], " "));
export const axis = (title, more = {}) => ({ ...AXIS, title: { text: title, standoff: 4 }, ...more });
export const FRAME = { font: FONT, showlegend: false, margin: { l: 76, r: 8, t: 8, b: 60 } };
export const aboutPoor = (points) => points.some(({ poor }) => poor) && "Crosses are scans graded poor.";

// Each of the `points` has a `name`, a `value`, a place `x`, and may link to a `report` and be `poor`.
export function markers(points, color, name) {
  return {
    type: "scatter", mode: "markers", name, x: points.map(({ x }) => x), y: points.map(({ value }) => value),
    text: points.map((point) => plain(point.name)), customdata: points.map(({ report }) => report),
    marker: { color, size: points.length > 50 ? 5 : 8, symbol: points.map(({ poor }) => (poor ? "x" : "circle")) },
    hovertemplate: "%{text}: %{y:.4g}<extra></extra>",
  };
}

// The points side by side by their group `at`, over its median and quartiles. Lines join those of one `subject`.
export function groupsFigure(points, groups, { by, map, colors, paired }) {
  const subjects = Map.groupBy(points, (point) => (paired ? point.subject : point));
  const placed = [...subjects.values()].map((own, n) => {
    const shift = SCATTER * (((0.5 + n * GOLDEN_RATIO) % 1) - 0.5);
    return own.map((point) => ({ ...point, x: groups.indexOf(point.at) + shift })).sort((a, b) => a.x - b.x);
  });
  const members = groups.map((group) => placed.flat().filter(({ at }) => at === group));
  const names = groups.map((group, n) => `${plain(group)} (n = ${members[n].length})`);
  const boxes = members.map((own, n) => ({
    type: "box", x0: n, y: own.map(({ value }) => value), width: 0.5, boxpoints: false, hoverinfo: "skip",
    fillcolor: "rgba(0,0,0,0.04)", line: { width: 1, color: colors[n % colors.length] },
  }));
  const joins = placed.flatMap((own) => (own.length > 1 ? [...own, {}] : []));
  const lines = {
    type: "scatter", mode: "lines", x: joins.map(({ x }) => x), y: joins.map(({ value }) => value),
    line: { color: "#b4b9c2", width: 1 }, hoverinfo: "skip",
  };
  const xaxis = axis(plain(by), { tickvals: [...groups.keys()], ticktext: names.map((name) => name.replace(/ (?=\(n = \d+\)$)/, "<br>")), range: [-0.6, groups.length - 0.4], showgrid: false });
  return {
    data: [...boxes, lines, ...members.map((own, n) => markers(own, colors[n % colors.length], names[n]))],
    layout: { ...FRAME, xaxis, yaxis: axis(withUnit(map)) },
  };
}

// Draws into the figure of that `id` of groups.html. `parts` name its file, and `print` changes its layout there.
export async function show(id, figure, caption, parts, print = {}) {
  shown.set(id, { figure, caption, parts, print });
  byId(`${id}-caption`).textContent = caption;
  await Plotly.react(id, { ...figure, config: { displayModeBar: false, responsive: true } });
}

// Calls `draw` now, and whenever a choice changes.
export async function start(draw) {
  const section = byId("comparison");
  async function redraw() {
    delete section.dataset.ready;
    await draw();
    section.dataset.ready = "yes";
  }
  for (const button of document.querySelectorAll("[data-saves]")) {
    button.addEventListener("click", () => {
      const { figure, caption, parts, print } = shown.get(button.dataset.saves);
      const layout = { ...figure.layout, width: COLUMN_PIXELS, height: PRINT_HEIGHT_PIXELS, ...print };
      saveFigure(parts, byId("format").value, { data: figure.data, layout }, caption);
    });
  }
  byId("choices").addEventListener("input", redraw);
  addEventListener("pageshow", redraw); // after Back, the browser has put the old choices in place by then
  await redraw();
  byId("groups").on("plotly_click", ({ points: [point] }) => point.customdata && location.assign(point.customdata));
}
