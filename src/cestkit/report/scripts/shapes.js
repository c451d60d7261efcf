// Which voxels a stroke covers: those whose centers it holds. A stroke is a list of places [x, y] in voxels.
import { nx, ny } from "data";

function inPolygon(stroke, x, y) {
  let isInside = false;
  stroke.forEach(([x1, y1], i) => {
    const [x0, y0] = stroke.at(i - 1);
    if (y0 > y !== y1 > y && x < x0 + ((y - y0) * (x1 - x0)) / (y1 - y0)) isInside = !isInside;
  });
  return isInside;
}

// The stroke's ends are opposite corners of the box around the ellipse.
function inEllipse(stroke, x, y) {
  const [[x0, y0], [x1, y1]] = [stroke[0], stroke.at(-1)];
  return Math.hypot((2 * x - x0 - x1) / (x1 - x0), (2 * y - y0 - y1) / (y1 - y0)) <= 1;
}

// The brush moves from voxel to voxel, so that a click always covers the same pattern.
function underBrush(stroke, x, y, width) {
  return stroke.some((place, i) => {
    const [[x0, y0], [x1, y1]] = [stroke[Math.max(i - 1, 0)], place].map((end) => end.map(Math.round));
    const [dx, dy] = [x1 - x0, y1 - y0];
    const along = Math.min(Math.max(((x - x0) * dx + (y - y0) * dy) / (dx * dx + dy * dy) || 0, 0), 1);
    return Math.hypot(x - x0 - along * dx, y - y0 - along * dy) <= width / 2;
  });
}

const tests = { outline: inPolygon, ellipse: inEllipse, brush: underBrush, erase: underBrush };

export function covered(tool, stroke, brushWidth, z) {
  const span = (axis, length) => {
    const places = stroke.map((place) => place[axis]);
    return [Math.max(Math.floor(Math.min(...places) - brushWidth), 0), Math.min(Math.max(...places) + brushWidth, length - 1)];
  };
  const [[firstX, lastX], [firstY, lastY]] = [span(0, nx), span(1, ny)];
  const voxels = [];
  for (let x = firstX; x <= lastX; x++) {
    for (let y = firstY; y <= lastY; y++) if (tests[tool](stroke, x, y, brushWidth)) voxels.push([x, y, z]);
  }
  return voxels;
}
