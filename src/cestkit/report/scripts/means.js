// Means over the drawn regions. As in rois.csv, a mean counts the voxels of the mask that have a value.
import { data } from "data";
import { colorOf } from "drawing";
import { joined } from "page";
import { resampled } from "resample";
import { imageOf, readerOf } from "slices";
import { EARLIER } from "voxel";

const DASHES = ["solid", "dash", "dot", "dashdot", "longdash"];
const sumsByPlane = new WeakMap(); // a plane is never changed, so its sums hold as long as it lives

function planeSums(plane, valuesAt) {
  const byLabel = new Map();
  plane.forEach((label, pixel) => {
    const values = label && valuesAt(pixel);
    if (!values) return;
    if (!byLabel.has(label)) byLabel.set(label, values.map(() => [0, 0, 0]));
    byLabel.get(label).forEach((sums, i) => {
      if (!Number.isFinite(values[i])) return;
      sums[0] += 1;
      sums[1] += values[i];
      sums[2] += values[i] ** 2;
    });
  });
  return byLabel;
}

// By label, { count, mean, sd } for each of the values that `readerFor(z)` gives at a pixel. `key` names those.
async function statistics(drawing, key, readerFor) {
  const totals = new Map();
  for (const [z, plane] of drawing.planes.entries()) {
    if (!plane) continue;
    if (!sumsByPlane.has(plane)) sumsByPlane.set(plane, new Map());
    const known = sumsByPlane.get(plane);
    if (!known.has(key)) known.set(key, planeSums(plane, await readerFor(z)));
    for (const [label, sums] of known.get(key)) {
      const before = totals.get(label);
      totals.set(label, sums.map((three, i) => three.map((sum, power) => sum + (before?.[i][power] ?? 0))));
    }
  }
  const summary = ([count, sum, squares]) => (
    { count, mean: sum / count, sd: Math.sqrt(Math.max(squares - sum ** 2 / count, 0) / (count - 1)) });
  return new Map([...totals].map(([label, sums]) => [label, sums.map(summary)]));
}

const blockStatistics = (drawing, block) => statistics(drawing, block, (z) => readerOf(z, block));
const NOTHING = { count: 0, mean: NaN, sd: NaN };

// A function from a label to its { count, mean, sd } of the map.
export async function mapMeans(drawing, map) {
  if (map.values) {
    const found = await blockStatistics(drawing, map.values[0]);
    return (label) => found.get(label)?.[map.values[1]] ?? NOTHING;
  }
  const found = await statistics(drawing, map.block ? map.name : "none", async (z) => {
    const image = await imageOf(z, map);
    return (pixel) => [image[pixel]];
  });
  return (label) => found.get(label)?.[0] ?? NOTHING;
}

// Each region with its values.
export async function regionValues(drawing, view) {
  const maps = view.maps.filter((map) => !map.block && !map.wholeNumbers);
  const means = [];
  for (const map of maps) means.push(await mapMeans(drawing, map));
  return drawing.regions.map((region) => ({ region, values: maps.map((map, i) => ({ map, ...means[i](region.label) })) }));
}

// At the source's `offsets`, after the correction for B0.
function measuredStatistics(drawing, source) {
  return statistics(drawing, `corrected ${source.measured}`, async (z) => {
    const measuredAt = await readerOf(z, source.measured);
    const fieldsAt = source.b0 && (await readerOf(z, source.b0[0]));
    return (pixel) => {
      const measured = measuredAt(pixel);
      if (!measured || !fieldsAt) return measured;
      return resampled(source.measuredOffsets, measured, source.offsets, fieldsAt(pixel)[source.b0[1]]);
    };
  });
}

function meanSeries(region, x, points, more) {
  return { region, color: colorOf(region.label), legend: region.name, x, y: points.map((point) => point.mean), points, ...more };
}

async function profileSeries(drawing, { label, x, rows }) {
  const found = await blockStatistics(drawing, rows);
  const known = drawing.regions.filter((region) => found.has(region.label));
  return known.map((region) => meanSeries(region, x, found.get(region.label), { name: label, style: "dotted line" }));
}

// The mean B0-corrected spectra or the mean profiles, as series like those of voxel.js.
export async function regionSeries(drawing, view) {
  if (view.plot.axes) return profileSeries(drawing, view.plot.axes);
  const series = [];
  const showsDenoised = data.denoised && !view.undenoised;
  for (const [n, source] of view.sources.entries()) {
    const final = await blockStatistics(drawing, source.final);
    const measured = data.denoised ? await measuredStatistics(drawing, source) : final;
    const kinds = [[measured, { name: source.name, style: showsDenoised ? "dots" : "dotted line", isMeasured: true }]];
    if (showsDenoised) kinds.push([final, { name: "denoised", style: "line" }]);
    if (source.earlier) {
      const earlier = await measuredStatistics(drawing, { ...source.earlier, offsets: source.offsets });
      kinds.push([earlier, { name: source.earlier.name, style: "rings", scan: EARLIER, isMeasured: true }]);
    }
    for (const region of drawing.regions) {
      for (const [found, kind] of kinds) {
        const points = found.get(region.label);
        if (!points) continue;
        const legend = kind.style === "dots" ? "" : joined([region.name, view.sources.length > 1 && source.label, kind.scan]);
        series.push(meanSeries(region, source.offsets, points, { ...kind, legend, level: source.label, dash: DASHES[n % DASHES.length] }));
      }
    }
  }
  return series;
}
