// The mouse, the finger and the keyboard on the map. They act on a pad that lies exactly over the picture.
import { ny } from "data";
import { applyStroke, moveRegion, toggleVoxel } from "edits";
import { clamped, placeAt, stepOf } from "frame";
import { MARGIN } from "image";
import { numberText } from "numbers";
import { byId } from "page";
import { state, update } from "state";

const LEAST_DRAG_PIXELS = 8;
const DOUBLE_TAP_MS = 500; // not every browser counts taps as it does clicks
const pad = byId("pad");
let shown = null;
let hovered = null; // where the pointer rests, in pixels of the pad
let stroke = null; // the points of the drag so far, in pixels of the pad
let clicked = null; // where the last press ended, if it was no drag
let lastClick = {};
let beforeClick = {};

export function placePad(frame, map, image, z) {
  shown = { frame, map, image, z };
  hover(hovered);
  Object.assign(pad.style, { left: `${MARGIN.l}px`, top: `${MARGIN.t}px`, width: `${frame.width}px`, height: `${frame.height}px` });
  pad.dataset.tool = state.tool;
}

function pointOf(event) {
  const box = pad.getBoundingClientRect();
  return [event.clientX - box.left, event.clientY - box.top];
}

const placeOf = ([right, down]) => placeAt(shown.frame, right / shown.frame.width, down / shown.frame.height);
const voxelOf = (point) => placeOf(point).map(clamped);
const isDrag = (points) => points[0].every((start, axis) => Math.abs(points.at(-1)[axis] - start) >= LEAST_DRAG_PIXELS);

function sketch() {
  const path = byId("sketch");
  if (!stroke) return path.removeAttribute("d");
  const [[x0, y0], [x1, y1]] = [stroke[0], stroke.at(-1)];
  const [radii, middle] = [`${Math.abs(x1 - x0) / 2} ${Math.abs(y1 - y0) / 2}`, (y0 + y1) / 2];
  const line = `M${stroke[0]}L${stroke.join("L")}`;
  const outlines = {
    inspect: isDrag(stroke) ? `M${x0} ${y0}H${x1}V${y1}H${x0}Z` : "",
    ellipse: `M${x0} ${middle}A${radii} 0 0 0 ${x1} ${middle}A${radii} 0 0 0 ${x0} ${middle}`,
    outline: `${line}Z`,
  };
  path.style.strokeWidth = state.tool in outlines ? 2 : state.brush * shown.frame.voxelWidth;
  return path.setAttribute("d", outlines[state.tool] ?? line);
}

function hover(point) {
  hovered = point;
  const [x, y] = point ? voxelOf(point) : [];
  byId("hover").textContent = point ? `(${x}, ${y}, ${shown.z}): ${numberText(shown.image[x * ny + y], shown.map)}` : "";
}

function finish() {
  const points = stroke;
  cancel();
  if (!points) return;
  if (state.tool !== "inspect") applyStroke(points.map(placeOf));
  else if (isDrag(points)) zoomTo(voxelOf(points[0]), voxelOf(points.at(-1)));
  else clicked = points[0];
}

// The first click of a double click cannot be told from a single one, so the second takes it back.
function click(event) {
  if (!clicked) return;
  const isQuickRepeat = event.timeStamp - lastClick.time < DOUBLE_TAP_MS && String(voxelOf(clicked)) === lastClick.voxel;
  lastClick = { time: event.timeStamp, voxel: String(voxelOf(clicked)) };
  if ((event.detail === 2 || isQuickRepeat) && state.zoom) return update({ ...beforeClick, zoom: null });
  beforeClick = { x: state.x, y: state.y, subject: state.subject };
  const [x, y] = voxelOf(clicked);
  return update({ x, y, subject: "voxel" });
}

function zoomTo(corner, opposite) {
  update({ zoom: [0, 1].map((axis) => [Math.min(corner[axis], opposite[axis]) - 0.5, Math.max(corner[axis], opposite[axis]) + 0.5]) });
}

function pressKey(event) {
  const step = stepOf(event.key);
  const slices = { PageUp: 1, PageDown: -1 }[event.key];
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  if (step && event.shiftKey) moveRegion(step);
  else if (step) update({ x: clamped(state.x + step[0], 0), y: clamped(state.y + step[1], 1), subject: "voxel" });
  else if (slices) update({ z: clamped(state.z + slices, 2) });
  else if (event.key === " ") toggleVoxel();
  else if (event.key === "Escape") cancel();
  else return;
  event.preventDefault();
}

function cancel() {
  stroke = clicked = null;
  sketch();
}

export function listenToPad() {
  pad.addEventListener("pointerdown", (event) => {
    if (event.button || !shown) return;
    pad.setPointerCapture(event.pointerId);
    stroke = [pointOf(event)];
    sketch();
  });
  pad.addEventListener("pointermove", (event) => {
    if (!shown) return;
    hover(pointOf(event));
    stroke?.push(pointOf(event));
    sketch();
  });
  pad.addEventListener("pointerup", finish);
  pad.addEventListener("pointercancel", cancel);
  pad.addEventListener("pointerleave", () => hover(null));
  pad.addEventListener("click", click);
  pad.addEventListener("keydown", pressKey);
}
