// A drawing is { regions: [{ label, name }], planes }, with an Int32Array of labels by pixel for each slice, or null.
// It is never changed: each function returns a new one, which shares the planes that it did not touch.
import { data, nx, ny } from "data";

export const colorOf = (label) => data.regionColors[(label - 1) % data.regionColors.length];
export const isOnGrid = (voxel) => voxel.every((index, axis) => index >= 0 && index < data.grid[axis]);
export const labelAt = (drawing, [x, y, z]) => drawing.planes[z]?.[x * ny + y] ?? 0;

export function voxelsOf(drawing, label) {
  const voxels = [];
  drawing.planes.forEach((plane, z) => plane?.forEach((own, pixel) => {
    if (own === label) voxels.push([Math.floor(pixel / ny), pixel % ny, z]);
  }));
  return voxels;
}

// By label, the number of voxels and the slices that hold them.
export function extents(drawing) {
  const found = new Map(drawing.regions.map(({ label }) => [label, { voxels: 0, slices: new Set() }]));
  drawing.planes.forEach((plane, z) => plane?.forEach((label) => {
    if (!label) return;
    found.get(label).voxels++;
    found.get(label).slices.add(z);
  }));
  return found;
}

// The voxels get the label, whichever they had; 0 frees them.
export function painted(drawing, voxels, label) {
  const planes = [...drawing.planes];
  for (const [x, y, z] of voxels) {
    if (planes[z] === drawing.planes[z]) planes[z] = planes[z]?.slice() ?? new Int32Array(nx * ny);
    planes[z][x * ny + y] = label;
  }
  return { ...drawing, planes };
}

// The new region is the last. Its name is made unique, since tables tell regions by their names.
export function withRegion(drawing, name) {
  const label = drawing.regions.reduce((most, region) => Math.max(most, region.label), 0) + 1;
  const wanted = name ?? `region ${label}`;
  let unique = wanted;
  for (let n = 2; drawing.regions.some((region) => region.name === unique); n++) unique = `${wanted} ${n}`;
  return { ...drawing, regions: [...drawing.regions, { label, name: unique }] };
}

export function withoutRegion(drawing, label) {
  return { ...painted(drawing, voxelsOf(drawing, label), 0), regions: drawing.regions.filter((region) => region.label !== label) };
}

export function renamed(drawing, label, name) {
  return { ...drawing, regions: drawing.regions.map((region) => (region.label === label ? { label, name } : region)) };
}
