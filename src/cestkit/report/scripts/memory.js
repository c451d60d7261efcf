// What outlasts the page: the view while the tab lives, and the drawing in the browser's storage.
import { data } from "data";
import { drawingFrom, fileText, givenDrawing } from "regionfile";
import { state, update } from "state";

const VIEW = ["set", "undenoised", "map", "plot", "x", "y", "z", "limits", "zoom", "marks", "brush", "midline"];
const VIEW_KEY = `cestkit view ${data.identity} ${location.pathname}`;
const DRAWING_KEY = `cestkit regions ${data.identity}`;
let stored = {};

// Storage may be switched off or full. The page then only asks before it is left.
function attempt(action) {
  try {
    return action();
  } catch {
    return null;
  }
}

export async function recall() {
  const given = await givenDrawing();
  update({ drawing: given, saved: given, ...attempt(() => JSON.parse(sessionStorage.getItem(VIEW_KEY))) });
  attempt(() => {
    const { text, isSaved } = JSON.parse(localStorage.getItem(DRAWING_KEY));
    if (text === fileText(given)) return;
    const drawing = drawingFrom(text);
    const notice = "These regions are from your last visit. Undo returns to those of the run.";
    update({ drawing, saved: isSaved ? drawing : given, undo: [given], notice });
  });
  stored = state;
  addEventListener("beforeunload", (event) => {
    if (hasUnsavedRegions(state)) event.preventDefault();
  });
}

export const hasUnsavedRegions = ({ drawing, saved }) => drawing !== saved && drawing.regions.length > 0;

export function remember(shown) {
  const view = Object.fromEntries(VIEW.map((name) => [name, shown[name]]));
  attempt(() => sessionStorage.setItem(VIEW_KEY, JSON.stringify(view)));
  if (shown.drawing === stored.drawing && shown.saved === stored.saved) return;
  stored = shown;
  attempt(() => localStorage.setItem(DRAWING_KEY, JSON.stringify({ text: fileText(shown.drawing), isSaved: shown.drawing === shown.saved })));
}
