// The viewer's one state. Only `update` changes it, and all that is shown follows from it.
import { data, nz } from "data";

const [x, y, z] = data.start;
const opening = data.sets.find((set) => set.results.maps.length) ?? data.sets[0];

export let state = {
  set: opening.name,
  undenoised: false,
  map: "", // by name; one that the data set lacks stands for its first
  plot: "", // likewise
  x, y, z,
  limits: {}, // as typed, by the map's name
  zoom: null, // [[from, to], [from, to]] along x and y
  plotZoom: {}, // by the plot's `axesName`, the ranges of its axes as Plotly names them
  hidden: [], // the curves that were clicked away, by `curveName`
  subject: "voxel", // or "regions"
  marks: true,
  tool: "inspect",
  brush: 3,
  midline: data.midline.at,
  drawing: { regions: [], planes: Array(nz).fill(null) }, // see drawing.js
  isSaved: true, // whether nothing was drawn, deleted or undone since the last "Save regions"
  active: 0, // the label that strokes go to
  undo: [],
  redo: [],
  notice: "",
};

let show = null;
let isShowing = false;

export function update(changes) {
  state = { ...state, ...changes };
  if (show && !isShowing) showLatest();
}

export function showWith(function_) {
  show = function_;
  update({});
}

// Showing takes a moment, so states that come and go meanwhile are passed over.
async function showLatest() {
  const viewer = document.getElementById("viewer");
  isShowing = true;
  delete viewer.dataset.ready;
  try {
    for (let shown = null; shown !== state; ) {
      shown = state;
      await show(shown);
    }
    viewer.dataset.ready = "yes";
  } finally {
    isShowing = false;
  }
}
