// What a user does to the regions. Each edit can be undone.
import { data } from "data";
import { isOnGrid, labelAt, painted, renamed, voxelsOf, withoutRegion, withRegion } from "drawing";
import { counted } from "page";
import { covered } from "shapes";
import { state, update } from "state";

const MOST_UNDONE = 100;

// The changes of the state that show a drawing, with a region of it active.
export function showing(drawing, active = state.active) {
  if (!drawing.regions.some(({ label }) => label === active)) active = drawing.regions.at(-1)?.label ?? 0;
  return { drawing, active, subject: active ? "regions" : "voxel", marks: true, notice: "", isSaved: false };
}

export function commit(drawing, active, more = {}) {
  update({ ...showing(drawing, active), undo: [...state.undo, state.drawing].slice(-MOST_UNDONE), redo: [], ...more });
}

export function undo() {
  if (state.undo.length) update({ ...showing(state.undo.at(-1)), undo: state.undo.slice(0, -1), redo: [...state.redo, state.drawing] });
}

export function redo() {
  if (state.redo.length) update({ ...showing(state.redo.at(-1)), redo: state.redo.slice(0, -1), undo: [...state.undo, state.drawing] });
}

export function addRegion() {
  const tool = ["inspect", "erase"].includes(state.tool) ? "outline" : state.tool;
  commit(withRegion(state.drawing), 0, { tool });
}

export const deleteRegion = (label) => commit(withoutRegion(state.drawing, label));

export function rename(label, typed) {
  const name = typed.trim().replace(/\s+/g, " ");
  if (!name) update({ notice: "A region needs a name, so it keeps its old one." });
  else if (state.drawing.regions.some((other) => other.label !== label && other.name === name)) update({ notice: `Another region is named "${name}", so this one keeps its old name.` });
  else commit(renamed(state.drawing, label, name), label);
}

function add(voxels) {
  if (!voxels.length) return update({ notice: "That covers no voxel. Hold the button down and drag." });
  const drawing = state.active ? state.drawing : withRegion(state.drawing);
  const label = state.active || drawing.regions.at(-1).label;
  const taken = voxels.filter((voxel) => ![0, label].includes(labelAt(drawing, voxel))).length;
  const notice = taken ? `A voxel has one region, so this took ${counted(taken, "voxel")} from others.` : "";
  return commit(painted(drawing, voxels, label), label, { notice });
}

function erase(voxels) {
  const own = voxels.filter((voxel) => state.active && labelAt(state.drawing, voxel) === state.active);
  if (own.length) commit(painted(state.drawing, own, 0));
  else update({ notice: "The eraser works on the chosen region, which has no voxel there." });
}

export function applyStroke(stroke) {
  const voxels = covered(state.tool, stroke, state.brush, state.z);
  if (state.tool === "erase") erase(voxels);
  else add(voxels);
}

export function toggleVoxel() {
  if (state.tool === "inspect") return update({ notice: "The space bar draws once you have chosen a drawing tool." });
  const voxel = [state.x, state.y, state.z];
  if (state.tool === "erase" || (state.active && labelAt(state.drawing, voxel) === state.active)) erase([voxel]);
  else add([voxel]);
  return update({ subject: "voxel" }); // its mark is the keyboard's pen
}

// Copies go only where no other region is.
function copyInto(drawing, voxels, label, more = {}) {
  const free = voxels.filter((voxel) => isOnGrid(voxel) && [0, label].includes(labelAt(drawing, voxel)));
  const lost = voxels.length - free.length;
  const notice = lost ? `Left out: ${counted(lost, "voxel")} in other regions or beyond the image.` : "";
  commit(painted(drawing, free, label), label, { notice, ...more });
}

export function mirror() {
  const { axis } = data.midline;
  const voxels = voxelsOf(state.drawing, state.active).map((voxel) => voxel.with(axis, 2 * state.midline - voxel[axis]));
  const drawing = withRegion(state.drawing, `${state.drawing.regions.find(({ label }) => label === state.active).name} mirrored`);
  copyInto(drawing, voxels, drawing.regions.at(-1).label);
}

export function copyToSlice(step) {
  const z = state.z + step;
  const voxels = voxelsOf(state.drawing, state.active).filter((voxel) => voxel[2] === state.z);
  if (voxels.length) copyInto(state.drawing, voxels.map((voxel) => voxel.with(2, z)), state.active, { z });
  else update({ notice: "The chosen region has no voxel in this slice." });
}

export function moveRegion([dx, dy]) {
  if (!state.active) return;
  const voxels = voxelsOf(state.drawing, state.active);
  const moved = voxels.map(([x, y, z]) => [x + dx, y + dy, z]);
  const cleared = painted(state.drawing, voxels, 0);
  if (moved.every((voxel) => isOnGrid(voxel) && !labelAt(cleared, voxel))) commit(painted(cleared, moved, state.active));
  else update({ notice: "Another region or the edge of the image is in the way." });
}
