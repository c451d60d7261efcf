// Where voxels lie on the screen. Pairs in voxels are along the array's axes x and y, whichever of them runs across.
import { data } from "data";

export const across = data.view.across;
export const up = 1 - across;

// The shown part of the slice, as [from, to] along x and y.
export function extentOf(state, map) {
  const box = map.block ? data.grid.map((length) => [0, length]) : data.box;
  return state.zoom ?? box.slice(0, 2).map(([from, to]) => [from - 0.5, to - 0.5]);
}

// The largest picture of `extent` that fits in the room. `horizontal` runs left to right, and `vertical` upward.
export function frameOf(extent, mostWidth, mostHeight) {
  const horizontal = data.view.reverse_across ? extent[across].toReversed() : [...extent[across]];
  const vertical = data.view.reverse_up ? extent[up].toReversed() : [...extent[up]];
  const [columns, rows] = [horizontal, vertical].map(([from, to]) => Math.abs(to - from));
  const voxelWidth = Math.min(mostWidth / columns, mostHeight / (rows * data.view.aspect));
  const [width, height] = [columns * voxelWidth, rows * voxelWidth * data.view.aspect].map((pixels) => Math.max(Math.round(pixels), 10));
  return { horizontal, vertical, width, height, voxelWidth };
}

// The place [x, y] in voxels of a point that is given in shares of the picture, from its top left.
export function placeAt({ horizontal, vertical }, right, down) {
  const place = [];
  place[across] = horizontal[0] + right * (horizontal[1] - horizontal[0]);
  place[up] = vertical[1] + down * (vertical[0] - vertical[1]);
  return place;
}

// The step [dx, dy] that an arrow key makes, or nothing for another key.
export function stepOf(key) {
  const arrow = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowDown: [0, -1], ArrowUp: [0, 1] }[key];
  if (!arrow) return undefined;
  const step = [];
  step[across] = data.view.reverse_across ? -arrow[0] : arrow[0];
  step[up] = data.view.reverse_up ? -arrow[1] : arrow[1];
  return step;
}

export const clamped = (index, axis) => Math.min(Math.max(Math.round(index), 0), data.grid[axis] - 1);
