// The values of a slice, unpacked when they are first needed. A pixel is a voxel's index in its slice: x * ny + y.
import { data, nx, ny } from "data";
import { unpackBits, unpackBlock } from "unpack";

const MOST_KEPT = 120; // a block is up to a few megabytes
const kept = new Map();

function remembered(key, make) {
  const value = kept.get(key) ?? make();
  kept.delete(key);
  kept.set(key, value);
  if (kept.size > MOST_KEPT) kept.delete(kept.keys().next().value);
  return value;
}

// `rows` has each pixel's row in the blocks, or -1 outside the mask.
export const maskOf = (z) => remembered(`mask ${z}`, async () => {
  const inside = await unpackBits(data.slices[z].mask, nx * ny);
  let count = 0;
  const rows = Int32Array.from(inside, (flag) => (flag ? count++ : -1));
  return { rows, count };
});

// A block's columns, or null if the page lacks them for this slice.
export const blockOf = (z, index) => remembered(`${index} ${z}`, async () => {
  const packed = data.slices[z].blocks[index];
  return packed ? unpackBlock(data.blocks[index], packed, (await maskOf(z)).count) : null;
});

// A block's values at a pixel, as a function of the pixel. It gives null where there are none.
export async function readerOf(z, index) {
  const [{ rows }, columns] = await Promise.all([maskOf(z), blockOf(z, index)]);
  return (pixel) => (columns && rows[pixel] >= 0 ? columns.map((column) => column[rows[pixel]]) : null);
}

// A map's value for each pixel.
export async function imageOf(z, map) {
  if (map.block) {
    return remembered(`anatomy ${z}`, async () => (await unpackBlock(map.block, data.slices[z].anatomy, nx * ny))[0]);
  }
  const { rows } = await maskOf(z);
  const column = map.values && (await blockOf(z, map.values[0]))?.[map.values[1]];
  return Float64Array.from(rows, (row) => column?.[row] ?? NaN);
}
