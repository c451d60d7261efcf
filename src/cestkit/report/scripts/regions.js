// The drawing tools and the table of regions.
import { data, nz } from "data";
import { saveFile } from "files";
import { colorOf } from "drawing";
import { addRegion, commit, copyToSlice, deleteRegion, mirror, redo, rename, undo } from "edits";
import { hasUnsavedRegions } from "memory";
import { meanText } from "numbers";
import { byId, counted, element, joined } from "page";
import { drawingFrom, FileProblem, fileText } from "regionfile";
import { state, update } from "state";

const rows = new Map(); // by label. They are kept, so that typing and the focus outlast an update.

function choose(label) {
  update({ active: label, subject: "regions" });
}

function newRow(label) {
  const chosen = element("input", { type: "radio", name: "active", onclick: () => choose(label) });
  const name = element("input", { type: "text", ariaLabel: "Name", onchange: () => rename(label, name.value) });
  const swatch = element("span", { className: "swatch" });
  swatch.style.background = colorOf(label);
  const remove = element("button", { type: "button", onclick: () => deleteRegion(label) }, "Delete");
  const [size, slices, mean] = ["voxels", "slices", "mean"].map((className) => element("td", { className }));
  const row = element("tr", {}, element("td", {}, element("label", {}, chosen, swatch), name), size, slices, mean, element("td", {}, remove));
  return { row, chosen, name, size, slices, mean };
}

// Such as "3–5, 8".
function ranges(slices) {
  const starts = [...slices].filter((z) => !slices.has(z - 1));
  const ends = [...slices].filter((z) => !slices.has(z + 1));
  return starts.map((start, i) => (start === ends[i] ? start : `${start}–${ends[i]}`)).join(", ");
}

export function showRegions(shown, view, sizes, meanOf) {
  const { regions } = shown.drawing;
  const wanted = regions.map(({ label, name }) => {
    if (!rows.has(label)) rows.set(label, newRow(label));
    const [cells, { voxels, slices }, mean] = [rows.get(label), sizes.get(label), meanOf(label)];
    cells.chosen.checked = label === shown.active;
    cells.chosen.ariaLabel = `Choose ${name}`;
    if (document.activeElement !== cells.name) cells.name.value = name;
    cells.size.textContent = counted(voxels, "voxel");
    cells.slices.textContent = nz > 1 && voxels ? `slice ${ranges(slices)}` : "";
    cells.mean.textContent = joined([meanText(mean, view.map), mean.count > 0 && mean.count < voxels && `(n = ${mean.count})`], " ");
    return cells.row;
  });
  const body = byId("region-rows");
  if (wanted.length !== body.children.length || wanted.some((row, i) => row !== body.children[i])) body.replaceChildren(...wanted);
  byId("regions").hidden = !regions.length;
  byId("region-map").textContent = joined([view.map.label, view.map.unit && `(${view.map.unit})`], " ");

  const hasVoxels = sizes.get(shown.active)?.voxels > 0;
  const enabled = {
    mirror: hasVoxels, "copy-down": hasVoxels && shown.z > 0, "copy-up": hasVoxels && shown.z < nz - 1,
    undo: shown.undo.length, redo: shown.redo.length, "save-regions": regions.length,
  };
  for (const [id, isEnabled] of Object.entries(enabled)) byId(id).disabled = !isEnabled;
  byId(`tool-${shown.tool}`).checked = true;
  byId("brush").value = shown.brush;
  if (document.activeElement !== byId("midline")) byId("midline").value = shown.midline;
  byId("unsaved").hidden = !hasUnsavedRegions(shown);
  byId("notice").textContent = shown.notice;
}

function save() {
  const name = saveFile(["regions"], "json", fileText(state.drawing));
  update({ saved: state.drawing, notice: `Saved as ${name}. Give it to a run as --rois or --mask.` });
}

async function load(input) {
  const [file] = input.files;
  try {
    const drawing = drawingFrom(await file.text());
    const replaced = state.drawing.regions.length ? " Undo brings back those that they replaced." : "";
    commit(drawing, 0, { saved: drawing, notice: `Loaded ${counted(drawing.regions.length, "region")}.${replaced}` });
  } catch (error) {
    if (!(error instanceof FileProblem)) throw error;
    update({ notice: `${file.name} was not loaded. ${error.message}` });
  }
  input.value = "";
}

function typeMidline(input) {
  if (input.checkValidity()) update({ midline: input.valueAsNumber, subject: "regions", notice: "" });
  else update({ notice: `The midline must be a whole or half voxel from 0 to ${input.max}, so it stays at ${state.midline}.` });
}

export function listenToRegions() {
  const buttons = {
    "new-region": addRegion, mirror, undo, redo, "copy-down": () => copyToSlice(-1), "copy-up": () => copyToSlice(1),
    "save-regions": save, "load-regions": () => byId("region-file").click(),
  };
  for (const [id, action] of Object.entries(buttons)) byId(id).addEventListener("click", () => action());
  byId("tools").addEventListener("change", ({ target }) => update({ tool: target.value, notice: "" }));
  byId("brush").addEventListener("change", ({ target }) => update({ brush: Number(target.value) }));
  byId("midline").max = data.grid[data.midline.axis] - 1;
  byId("midline").addEventListener("input", ({ target }) => typeMidline(target));
  byId("region-file").addEventListener("change", ({ target }) => load(target));
  byId("viewer").addEventListener("keydown", (event) => {
    const isTyping = ["text", "number"].includes(event.target.type);
    if (isTyping || !(event.ctrlKey || event.metaKey) || event.key.toLowerCase() !== "z") return;
    event.preventDefault();
    if (event.shiftKey) redo();
    else undo();
  });
}
