// What outlasts the page: the view while the tab lives, and the drawing in the browser's storage,
// with its history until it is saved. All tabs on a scan share it, so that none writes over another's work.
import { data } from "data";
import { showing } from "edits";
import { drawingFrom, fileText, givenDrawing } from "regionfile";
import { state, update } from "state";

const VIEW = [
  "set", "undenoised", "map", "plot", "x", "y", "z", "limits", "zoom", "plotZoom", "hidden", "subject", "marks",
  "tool", "brush", "midline", "active",
];
const VIEW_KEY = `cestkit view ${data.identity} ${location.pathname}`;
const DRAWING_KEY = `cestkit regions ${data.identity}`;
const HISTORY_LETTERS = 100_000; // all reports share a storage of about 5 million
const texts = new WeakMap();
let stored = { record: null }; // what the storage held when this tab last looked, and the state that goes with it

// Storage may be switched off or full. The page then only asks before it is left.
function attempt(action) {
  try {
    return action();
  } catch {
    return null;
  }
}

function textOf(drawing) {
  if (!texts.has(drawing)) texts.set(drawing, fileText(drawing));
  return texts.get(drawing);
}

// The last of the drawings in any case, and those before it as far as there is room.
function latest(drawings) {
  const kept = [];
  for (let i = drawings.length - 1, room = HISTORY_LETTERS; i >= 0 && room > 0; i--) {
    kept.unshift(textOf(drawings[i]));
    room -= kept[0].length;
  }
  return kept;
}

function adoptStored(notice) {
  attempt(() => {
    const record = localStorage.getItem(DRAWING_KEY);
    if (record === stored.record || !record) return;
    const { text, isSaved, undo = [textOf(state.drawing)], redo = [] } = JSON.parse(record);
    const drawing = drawingFrom(text);
    const isOther = textOf(drawing) !== textOf(state.drawing);
    const changes = {
      drawing, undo: undo.map(drawingFrom), redo: redo.map(drawingFrom), isSaved: isSaved || !drawing.regions.length,
      active: state.active && showing(drawing).active, notice: isOther ? notice : "",
    };
    stored = { record, ...changes };
    update(changes);
  });
}

export async function recall() {
  update({ drawing: await givenDrawing(), ...attempt(() => JSON.parse(sessionStorage.getItem(VIEW_KEY))) });
  stored = { ...state, record: null };
  adoptStored("These regions are from your last visit.");
  update({ active: state.active && showing(state.drawing).active });
  for (const type of ["storage", "pageshow", "focus"]) addEventListener(type, () => adoptStored("The regions were changed in another tab."));
  addEventListener("beforeunload", (event) => {
    document.activeElement.blur(); // which takes a name that is being typed
    remember(state);
    if (!state.isSaved) event.preventDefault();
  });
}

export function remember(shown) {
  const view = Object.fromEntries(VIEW.map((name) => [name, shown[name]]));
  attempt(() => sessionStorage.setItem(VIEW_KEY, JSON.stringify(view)));
  const { drawing, isSaved } = shown;
  if (drawing === stored.drawing && isSaved === stored.isSaved) return;
  attempt(() => {
    const [undo, redo] = [shown.undo, shown.redo].map((drawings) => (isSaved ? [] : latest(drawings)));
    const record = JSON.stringify({ text: textOf(drawing), isSaved, undo, redo });
    localStorage.setItem(DRAWING_KEY, record);
    stored = { record, drawing, isSaved };
  });
}
