// The file of regions, which io/drawn.py reads. A run is a row of voxels: x, the first y, the last y, and z.
import { data, nx, ny, nz } from "data";
import { isOnGrid } from "drawing";
import { unpack } from "unpack";

const SAME_MM = 1e-3;

export class FileProblem extends Error {}

export function fileText(drawing) {
  const runs = new Map(drawing.regions.map(({ label }) => [label, []]));
  drawing.planes.forEach((plane, z) => plane?.forEach((label, pixel) => {
    if (!label) return;
    const y = pixel % ny;
    if (y > 0 && plane[pixel - 1] === label) runs.get(label).at(-1)[2] = y;
    else runs.get(label).push([(pixel - y) / ny, y, y, z]);
  }));
  const regions = drawing.regions.map(({ label, name }) => ({ label, name, runs: runs.get(label) }));
  return `${JSON.stringify({ ...data.regionFile, grid: data.grid, affine: data.affine, scan: data.scans[0], regions })}\n`;
}

function need(condition, problem) {
  if (!condition) throw new FileProblem(problem);
}

function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
}

function checkHeader(file) {
  need(file?.kind === data.regionFile.kind, 'It is not a file of regions, such as "Save regions" writes.');
  need(file.format_version === data.regionFile.format_version, "It has a newer format: make the report again with a newer cestkit.");
  need(String(file.grid) === String(data.grid), `It was drawn on ${String(file.grid).replaceAll(",", " x ")} voxels, and this scan has ${data.grid.join(" x ")}.`);
  const isHere = !file.affine || !data.affine
    || data.affine.every((row, i) => row.every((value, j) => Math.abs(value - file.affine[i]?.[j]) <= SAME_MM));
  need(isHere, "It was drawn on a scan in another position. A run with --rois resamples it.");
  need(Array.isArray(file.regions), "It lists no regions.");
}

export function drawingFrom(text) {
  const file = parsed(text);
  checkHeader(file);
  const [regions, planes] = [[], Array(nz).fill(null)];
  for (const region of file.regions) {
    const { label, name, runs } = region ?? {};
    const isLabel = Number.isInteger(label) && label > 0 && label < 2 ** 31;
    need(isLabel && typeof name === "string" && Array.isArray(runs), "A region lacks its label, name or runs.");
    need(!regions.some((other) => other.label === label), `Two regions have the label ${label}.`);
    regions.push({ label, name: name.trim() || `region ${label}` });
    for (const run of runs) {
      need(Array.isArray(run) && run.length === 4 && run.every(Number.isInteger), `A run of "${name}" is not four whole numbers.`);
      const [x, firstY, lastY, z] = run;
      need(firstY <= lastY && isOnGrid([x, firstY, z]) && lastY < ny, `A run of "${name}" is not within the grid.`);
      const row = (planes[z] ??= new Int32Array(nx * ny)).subarray(x * ny + firstY, x * ny + lastY + 1);
      need(row.every((other) => !other || other === label), `"${name}" overlaps another region.`);
      row.fill(label);
    }
  }
  return { regions, planes };
}

// A sentence if the file may be of another scan with the same grid, where its regions can lie anywhere.
export function doubtAbout(text) {
  const { scan } = parsed(text);
  if (data.scans.includes(scan)) return "";
  return `${scan ? "They were drawn on another scan" : "The file does not say which scan they were drawn on"}: check that they fit this one.`;
}

// The regions that the run was given.
export async function givenDrawing() {
  if (!data.given) return { regions: [], planes: Array(nz).fill(null) };
  const { regions, places } = data.given;
  const planes = await unpack(places, nx * ny, (place) => regions[place - 1]?.label ?? 0);
  return { regions, planes: planes.map((plane) => (plane.some(Boolean) ? Int32Array.from(plane) : null)) };
}
