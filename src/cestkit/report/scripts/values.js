// The list of values under the plots: those of the voxel, or the means of the chosen region.
import { errorText, meanText, numberText } from "numbers";
import { byId, counted, element, joined } from "page";

// What must be known beside a value.
export function marksOf({ map, onBound }) {
  return [map.caution, map.absent && "only with denoising", onBound && "on a bound"].filter(Boolean);
}

function line(entry, text, extraMark) {
  const { map } = entry;
  const hasNumber = map.values && text !== "none";
  const value = element("dd", {}, element("span", { className: "number" }, map.values ? text : ""));
  if (hasNumber) value.append(" ", element("span", { className: "unit" }, map.wholeNumbers ? `(${map.unit})` : map.unit));
  for (const mark of [...marksOf(entry), extraMark].filter(Boolean)) value.append(" ", element("span", { className: "mark" }, mark));
  const row = element("div", { title: map.absent || "", className: map.caution ? "doubtful" : "" }, element("dt", {}, map.label), value);
  row.dataset.name = map.name;
  return row;
}

function show(heading, remarks, entries, lineOf) {
  byId("subject-name").textContent = heading;
  byId("remarks").replaceChildren(...remarks.map((text) => element("p", {}, text)));
  byId("values").replaceChildren(...[...Map.groupBy(entries, ({ map }) => map.group)].map(([group, some]) => (
    element("section", {}, element("h4", {}, group), element("dl", {}, ...some.map(lineOf))))));
}

export function showVoxelValues(name, view, { values, remarks }) {
  const text = ({ map, value, error }) => joined([numberText(value, map), Number.isFinite(value) && errorText(error, map)], " ± ");
  show(`${joined([`Values of ${name}`, view.label])} (± standard error)`, remarks, values, (entry) => line(entry, text(entry)));
}

export function showRegionValues(view, found, sizes) {
  if (!found) return show("No region yet", ["Choose a drawing tool, and drag on the map."], []);
  const { voxels } = sizes.get(found.region.label);
  const heading = `${joined([`Values of ${found.region.name}`, view.label])} (mean ± SD of ${counted(voxels, "voxel")})`;
  const fewer = ({ map, count }) => map.values && count > 0 && count < voxels && `n = ${count}`;
  return show(heading, [], found.values, (entry) => line(entry, meanText(entry, entry.map), fewer(entry)));
}
