// The drawing tools and the table of regions.
import { data, nz } from "data";
import { saveFile } from "files";
import { addRegion, commit, copyToSlice, deleteRegion, mirror, redo, rename, undo } from "edits";
import { meanText } from "numbers";
import { byId, counted, element, joined } from "page";
import { doubtAbout, drawingFrom, FileProblem, fileText, givenDrawing } from "regionfile";
import { state, update } from "state";
import { swatchOf } from "values";

const rows = new Map(); // by label. They are kept, so that typing and the focus outlast an update.
let scrolledTo = 0;

// Only the list scrolls, not the page.
function scrollToRow(label) {
  scrolledTo = label;
  const [list, row] = [byId("regions"), rows.get(label)?.row];
  if (!row) return;
  const top = row.offsetTop - byId("region-rows").offsetTop;
  list.scrollTop = Math.min(Math.max(list.scrollTop, row.offsetTop + row.offsetHeight - list.clientHeight), top);
}

function choose(label) {
  update({ active: label, subject: "regions" });
}

// A refused name gives way to the old one.
function typeName(label, input) {
  rename(label, input.value);
  input.value = state.drawing.regions.find((region) => region.label === label).name;
}

// The second click of a double click would act on what the first one left under the pointer.
const once = (action) => (event) => event.detail > 1 || action();

function newRow(label) {
  const chosen = element("input", { type: "radio", name: "active", onclick: () => choose(label) });
  const name = element("input", { type: "text", ariaLabel: "Name", onchange: () => typeName(label, name) });
  const remove = element("button", { type: "button", onclick: once(() => deleteRegion(label)) }, "Delete");
  const [size, mean] = ["voxels", "mean"].map((className) => element("td", { className }));
  const row = element("tr", {}, element("td", {}, element("label", {}, chosen, swatchOf(label)), name), size, mean, element("td", {}, remove));
  return { row, chosen, name, size, mean };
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
    cells.size.textContent = joined([String(voxels), nz > 1 && voxels && `(z ${ranges(slices)})`], " ");
    cells.mean.textContent = joined([meanText(mean, view.map), mean.count > 0 && mean.count < voxels && `(n = ${mean.count})`], " ");
    return cells.row;
  });
  const body = byId("region-rows");
  if (wanted.length !== body.children.length || wanted.some((row, i) => row !== body.children[i])) body.replaceChildren(...wanted);
  byId("regions").hidden = !regions.length;
  byId("region-map").textContent = view.map.label;
  if (shown.active !== scrolledTo) scrollToRow(shown.active);

  const hasVoxels = sizes.get(shown.active)?.voxels > 0;
  const enabled = {
    mirror: hasVoxels, "copy-down": hasVoxels && shown.z > 0, "copy-up": hasVoxels && shown.z < nz - 1,
    undo: shown.undo.length, redo: shown.redo.length, "save-regions": regions.length,
  };
  for (const [id, isEnabled] of Object.entries(enabled)) byId(id).disabled = !isEnabled;
  byId(`tool-${shown.tool}`).checked = true;
  byId("brush").value = shown.brush;
  if (document.activeElement !== byId("midline")) byId("midline").value = shown.midline;
  byId("unsaved").hidden = shown.isSaved;
  byId("notice").textContent = shown.notice;
}

function save() {
  const name = saveFile(["regions"], "json", fileText(state.drawing));
  update({ isSaved: true, notice: `Saved as ${name}. Give it to a run as --rois or --mask.` });
}

// Unsaved regions that this replaces stay unsaved, so the page still asks before it is left.
function replaceAll(drawing, notice) {
  const replaced = state.drawing.regions.length && `Undo brings back the ${state.isSaved ? "" : "unsaved "}regions that were here.`;
  commit(drawing, 0, { isSaved: state.isSaved, notice: joined([notice, replaced], " ") });
}

async function load(input) {
  const [file] = input.files;
  try {
    const text = await file.text();
    const drawing = drawingFrom(text);
    replaceAll(drawing, joined([`Loaded ${counted(drawing.regions.length, "region")}.`, doubtAbout(text)], " "));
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
    "new-region": once(addRegion), mirror: once(mirror), undo, redo, "copy-down": () => copyToSlice(-1), "copy-up": () => copyToSlice(1),
    "save-regions": save, "load-regions": () => byId("region-file").click(),
    "given-regions": async () => replaceAll(await givenDrawing(), "These are the regions of the run."),
  };
  for (const [id, action] of Object.entries(buttons)) byId(id).addEventListener("click", action);
  for (const tool of document.getElementsByName("tool")) tool.addEventListener("change", () => update({ tool: tool.value, notice: "" }));
  byId("brush").addEventListener("change", ({ target }) => update({ brush: Number(target.value) }));
  byId("midline").max = data.grid[data.midline.axis] - 1;
  byId("midline").addEventListener("input", ({ target }) => typeMidline(target));
  byId("midline").addEventListener("change", ({ target }) => (target.value = state.midline));
  byId("region-file").addEventListener("change", ({ target }) => load(target));
  addEventListener("keydown", (event) => {
    const isTyping = ["text", "number"].includes(event.target.type);
    if (isTyping || !(event.ctrlKey || event.metaKey) || event.key.toLowerCase() !== "z") return;
    event.preventDefault();
    if (event.shiftKey) redo();
    else undo();
  });
}
