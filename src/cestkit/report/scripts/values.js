// The table of values beside the plots: a row for each map, and a column for the voxel or for each region.
import { colorOf } from "drawing";
import { meanText, valueText } from "numbers";
import { byId, element, joined } from "page";

const MOST_COLUMNS = 8;

// What must be known beside a value.
export function marksOf({ map, onBound }) {
  return [map.caution, map.absent && "only with denoising", onBound && "on a bound"].filter(Boolean);
}

export function swatchOf(label) {
  const swatch = element("span", { className: "swatch" });
  swatch.style.background = colorOf(label);
  return swatch;
}

const marked = (marks) => marks.filter(Boolean).flatMap((mark) => [" ", element("span", { className: "mark" }, mark)]);

// A narrow column breaks the line before the ±.
function cell(text, marks, className = "") {
  const [value, ...spread] = text.split(/ (?=±)/).map((part) => element("span", {}, part));
  return element("td", { className }, element("span", { className: "number" }, value, ...spread.flatMap((part) => [" ", part])), ...marked(marks));
}

function row(map, cells) {
  const unit = element("span", { className: "unit" }, map.unit ? ` (${map.unit})` : "");
  const name = element("th", { scope: "row" }, map.label, unit, ...marked(marksOf({ map })));
  const made = element("tr", { title: map.absent || "", className: map.caution ? "doubtful" : "" }, name, ...cells);
  made.dataset.name = map.name;
  return made;
}

// `cellsOf` gives the cells of the map with an index.
function show(heading, remarks, maps, cellsOf, head = []) {
  byId("subject-name").textContent = heading;
  byId("remarks").replaceChildren(...remarks.map((text) => element("p", {}, text)));
  const groups = [...Map.groupBy(maps.keys(), (i) => maps[i].group)].map(([group, indices]) => (
    element("tbody", {}, element("tr", {}, element("th", { scope: "rowgroup" }, group)), ...indices.map((i) => row(maps[i], cellsOf(i))))));
  byId("values").replaceChildren(element("table", {}, element("thead", {}, element("tr", {}, ...head)), ...groups));
}

export function showVoxelValues(name, view, { values, remarks }) {
  const cellOf = (entry) => cell(entry.map.values ? valueText(entry, entry.map) : "", [entry.onBound && "on a bound"]);
  show(`${joined([`Values of ${name}`, view.label])} (± standard error)`, remarks, values.map(({ map }) => map), (i) => [cellOf(values[i])]);
}

// Of many regions, those around the `active` one.
export function showRegionValues(view, found, sizes, active) {
  if (!found.length) {
    show("No region yet", ["Choose a drawing tool, and drag on the map."], []);
    return;
  }
  const first = Math.max(found.findIndex(({ region }) => region.label === active) - MOST_COLUMNS + 1, 0);
  const columns = found.slice(first, first + MOST_COLUMNS);
  const chosen = ({ label }) => (label === active ? "chosen" : "");
  const head = columns.map(({ region }) => element("th", { scope: "col", className: chosen(region) }, swatchOf(region.label), region.name));
  const cellsOf = (i) => columns.map(({ region, values: { [i]: entry } }) => {
    const isPartial = entry.count > 0 && entry.count < sizes.get(region.label).voxels;
    return cell(entry.map.values ? meanText(entry, entry.map) : "", [isPartial && `n = ${entry.count}`], chosen(region));
  });
  const remarks = columns.length < found.length ? [`These are ${MOST_COLUMNS} of ${found.length} regions. Choose another to see it.`] : [];
  const maps = found[0].values.map(({ map }) => map);
  show(`${joined(["Values of the regions", view.label])} (mean ± SD)`, remarks, maps, cellsOf, [element("th"), ...head]);
  const [list, column] = [byId("values"), head.find((one) => one.className)];
  if (column) list.scrollLeft = column.offsetLeft + column.offsetWidth - list.clientWidth;
}
