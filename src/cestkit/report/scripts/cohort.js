// The cohort's plot: one region's value of one map, a point for each scan, by group.
import { saveTable } from "files";
import { aboutPoor, groupsFigure, show, start } from "groups";
import { byId, counted, joined } from "page";

const data = JSON.parse(byId("cohort-data").textContent);

function chosen() {
  const [region, index, statistic, grouping] = ["region", "map", "statistic", "grouping"].map((id) => byId(id).value);
  const map = data.maps[index];
  const values = data.values[region][index][statistic] ?? [];
  const [by, groups] = data.groupings[grouping] ?? [""];
  const points = data.points.map((point, i) => ({ ...point, value: values[i], at: by ? groups[i] ?? "not given" : "all scans" }));
  const caption = joined([`${map.label} in ${data.regions[region]}`, `each scan's ${statistic}`, by && `by ${by}`]);
  const parts = [map.name, data.regions[region], statistic, by && `by ${by}`];
  return { map, statistic, by, caption, parts, points: points.filter(({ value }) => Number.isFinite(value)) };
}

// In the order of the cohort's table, as in a comparison, unless they are numbers.
function ordered(groups) {
  return groups.every((group) => group === "not given" || Number.isFinite(Number(group)))
    ? groups.toSorted((a, b) => a.localeCompare(b, undefined, { numeric: true }))
    : groups;
}

byId("save-values").addEventListener("click", () => {
  const { parts, points, statistic, by } = chosen();
  saveTable(parts, ["scan", by || "group", statistic], points.map(({ name, at, value }) => [name, at, value]));
});
await start(() => {
  const { map, by, caption, parts, points } = chosen();
  const lacking = data.points.length - points.length;
  const figure = groupsFigure(points, ordered([...new Set(points.map(({ at }) => at))]), { by, map, colors: data.colors });
  const text = joined([caption, lacking && `${counted(lacking, "scan")} without this value`], "; ");
  return show("groups", figure, joined([text, aboutPoor(points)], ". "), parts);
});
