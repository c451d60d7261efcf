// The cohort's plot: one region's value of one map, a point for each scan, by group.
import { COLUMN_PIXELS, saveFigure, saveTable } from "files";
import { AXIS, byId, counted, FONT, joined, plain } from "page";
import { Plotly } from "plotly";

const data = JSON.parse(byId("cohort-data").textContent);
const PRINT_HEIGHT_PIXELS = 320;

function chosen() {
  const [region, map, statistic, grouping] = ["region", "map", "statistic", "grouping"].map((id) => byId(id).value);
  const values = data.values[region][map]?.[statistic] ?? [];
  const points = data.scans.map((scan, i) => ({ scan, value: values[i], group: grouping ? scan.labels[grouping] || "not given" : "all scans" }));
  const caption = joined([`${data.maps[map].label} in ${data.regions[region]}`, `each scan's ${statistic}`, grouping && `by ${grouping}`]);
  const parts = [data.maps[map].name, data.regions[region], statistic, grouping && `by ${grouping}`];
  return { map: data.maps[map], statistic, grouping, caption, parts, points: points.filter(({ value }) => Number.isFinite(value)) };
}

function figureOf({ map, grouping, points }) {
  const groups = [...Map.groupBy(points, ({ group }) => group)].sort(([a], [b]) => a.localeCompare(b, undefined, { numeric: true }));
  const traces = groups.map(([group, some], n) => ({
    type: "box", name: `${plain(group)} (n = ${some.length})`, y: some.map(({ value }) => value),
    text: some.map(({ scan }) => plain(scan.name)), customdata: some.map(({ scan }) => scan.report),
    boxpoints: "all", pointpos: 0, jitter: 0.4, hoveron: "points", hovertemplate: "%{text}: %{y:.4g}<extra></extra>",
    marker: { color: data.colors[n % data.colors.length], size: 7 }, fillcolor: "rgba(0,0,0,0.04)", line: { width: 1 },
  }));
  const layout = {
    font: FONT, showlegend: false, margin: { l: 64, r: 8, t: 8, b: 48 },
    xaxis: { ...AXIS, type: "category", title: { text: plain(grouping), standoff: 4 } },
    yaxis: { ...AXIS, title: { text: plain(joined([map.quantity, map.unit && `(${map.unit})`], " ")) } },
  };
  return { data: traces, layout };
}

async function show() {
  const shown = chosen();
  const lacking = data.scans.length - shown.points.length;
  byId("caption").textContent = joined([shown.caption, lacking && `${counted(lacking, "scan")} without this value`], "; ");
  await Plotly.react("groups", { ...figureOf(shown), config: { displayModeBar: false, responsive: true } });
}

byId("choices").addEventListener("input", show);
byId("save-plot").addEventListener("click", () => {
  const shown = chosen();
  const figure = figureOf(shown);
  Object.assign(figure.layout, { width: COLUMN_PIXELS, height: PRINT_HEIGHT_PIXELS });
  saveFigure(shown.parts, byId("format").value, figure, shown.caption);
});
byId("save-values").addEventListener("click", () => {
  const { parts, points, statistic, grouping } = chosen();
  saveTable(parts, ["scan", grouping || "group", statistic], points.map(({ scan, group, value }) => [scan.name, group, value]));
});
addEventListener("pageshow", show); // after Back, the browser has put the old choices in place by then
await show();
byId("groups").on("plotly_click", ({ points: [point] }) => point.customdata && location.assign(point.customdata));
byId("comparison").dataset.ready = "yes";
