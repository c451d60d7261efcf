// What the page knows of the chosen voxel: its values, and the series of its plot.
import { data, ny } from "data";
import { compiled } from "formula";
import { joined } from "page";
import { resampled } from "resample";
import { maskOf, readerOf } from "slices";

const CURVE_POINTS = 400;
const [MEASURED_COLOR, DENOISED_COLOR, EARLIER_COLOR] = ["#6b7484", "#e4002b", "#1c7ed6"];
export const EARLIER = "earlier scan";

export const voxelName = ({ x, y, z }) => `voxel (${x}, ${y}, ${z})`;

function readers({ x, y, z }) {
  const rowOf = async (block) => (await readerOf(z, block))(x * ny + y);
  const valueAt = async (place) => (place && (await rowOf(place[0]))?.[place[1]]) ?? NaN;
  return { rowOf, valueAt };
}

// `remarks` say why values are missing or doubtful.
export async function voxelValues(state, view) {
  if ((await maskOf(state.z)).rows[state.x * ny + state.y] < 0) return { values: [], remarks: ["It is outside the mask."] };
  const { rowOf, valueAt } = readers(state);
  const values = await Promise.all(view.maps.filter((map) => !map.block).map(async (map) => ({
    map, value: await valueAt(map.values), error: await valueAt(map.error), onBound: (await valueAt(map.bound)) === 1,
  })));
  const remarks = [];
  for (const { title, status } of view.analyses) {
    if ((await valueAt(status?.failed)) === 1) remarks.push(`${title} failed here, so it has no values or curves.`);
    if ((await valueAt(status?.unsettled)) === 1) remarks.push(`${title} did not settle here.`);
  }
  const [{ b0, earlier }] = view.sources;
  for (const [place, scan] of [[b0, "This voxel"], [earlier?.b0, "In the earlier scan, this voxel"]]) {
    if (place && Number.isNaN(await valueAt(place))) remarks.push(`${scan} has no B0, so the contrasts that need it are empty.`);
  }
  if (view.nearestRepeated !== state.z) remarks.push(`This slice was not analyzed without denoising; slice ${view.nearestRepeated} was.`);
  if (!(await rowOf(view.sources[0].measured))) remarks.push("To stay small, the page has no spectra in this slice.");
  return { values, remarks };
}

// A series has `name`, `x`, `y`, `color` and a `style` of plot.js, and may name its `level` and its `scan`.
// One that is not made from denoised spectra, though the view is, has `isMeasured`.
export async function voxelSeries(state, view) {
  const read = readers(state);
  const { axes, isChart } = view.plot;
  if (isChart) return chartSeries(axes, read);
  if (axes) return [{ name: axes.label, x: axes.x, y: (await read.rowOf(axes.rows)) ?? [], style: "dotted line", color: MEASURED_COLOR }];
  const curvesIn = (analyses) => analyses.find(({ name }) => name === view.plot.analysis)?.curves ?? [];
  if (view.set.spectra) return levelSeries(view.sources[0], curvesIn(view.analyses), view, read);
  const series = [];
  for (const [n, source] of view.sources.entries()) {
    const color = data.regionColors[n % data.regionColors.length];
    const own = await levelSeries(source, curvesIn(source.analyses).filter((curve) => !curve.pool), view, read);
    series.push(...own.map((one) => ({ ...one, color, level: source.label, legend: joined([source.label, one.scan, one.name], " ") })));
  }
  return [...series, ...(await curveSeries(curvesIn(view.analyses), view.sources[0], read))];
}

// The points as they were measured, each where B0 has put it.
async function measuredSeries(source, read, color) {
  const shift = (await read.valueAt(source.b0)) || 0;
  const x = source.measuredOffsets.map((offset) => offset - shift);
  return { name: source.name, x, y: await read.rowOf(source.measured), style: "dots", color, isMeasured: true };
}

async function levelSeries(source, curves, view, read) {
  const points = [await measuredSeries(source, read, MEASURED_COLOR)];
  if (!points[0].y) return [];
  if (data.denoised && !view.undenoised) {
    points.push({ name: "denoised", x: source.offsets, y: await read.rowOf(source.final), style: "rings", color: DENOISED_COLOR });
  }
  const lines = await curveSeries(curves, source, read);
  const whole = lines.find((line) => !line.pool);
  const residuals = !whole ? [] : points.map((one) => ({
    ...one, name: `${one.name} residual`, y: one.y.map((value, i) => value - whole.at(one.x[i])), residualOf: one.name,
  }));
  const earlier = source.earlier ? [{ ...(await measuredSeries(source.earlier, read, EARLIER_COLOR)), scan: EARLIER }] : [];
  return [...earlier, ...points, ...lines, ...residuals];
}

const between = (from, to, count) => Array.from({ length: count }, (_, i) => from + ((to - from) * i) / (count - 1));

async function curveSeries(curves, { offsets, range }, read) {
  const fine = [...between(...range, CURVE_POINTS), ...between(offsets[0], offsets.at(-1), CURVE_POINTS / 2)].sort((a, b) => a - b);
  const series = [];
  for (const curve of curves) {
    const drawn = "formula" in curve ? await formulaLine(curve, fine, read) : await sampledLine(curve, read);
    if (!drawn.y.some(Number.isFinite)) continue;
    const name = curve.unmapped ? `${curve.label} (not mapped)` : curve.label;
    const isFurtherWhole = !curve.pool && series.some((one) => !one.pool); // such as a background; all have one color
    series.push({ ...drawn, name, dash: isFurtherWhole ? "dash" : "solid", pool: curve.pool, color: curve.color, style: curve.unmapped ? "doubtful" : "line" });
  }
  return series;
}

async function formulaLine({ formula }, x, read) {
  const at = await compiled(formula, read.valueAt);
  return { x, y: x.map(at), at };
}

async function sampledLine({ offsets, rows }, read) {
  const y = (await read.rowOf(rows)) ?? [];
  const at = (offset) => (offset < offsets[0] || offset > offsets.at(-1) ? NaN : resampled(offsets, y, [offset], 0)[0]);
  return { x: offsets, y, at };
}

async function chartSeries(chart, read) {
  const [measured, fitted] = await Promise.all([chart.measured, chart.fitted].map(read.rowOf));
  if (!measured) return [];
  return chart.lines.flatMap(([label, points], n) => {
    const shared = { x: points.map((i) => chart.x[i]), color: data.regionColors[n % data.regionColors.length] };
    return [
      { ...shared, name: joined([label, "data"], " "), y: points.map((i) => measured[i]), style: "dots", legend: chart.lines.length > 1 ? "" : undefined },
      { ...shared, name: joined([label, "fit"], " "), y: points.map((i) => fitted[i]), style: "line" },
    ];
  });
}
