// What is shown, as files that are named and captioned for it.
import { nz } from "data";
import { COLUMN_PIXELS, saveFigure, saveTable } from "files";
import { imageCaption, imageFigure } from "image";
import { regionSeries, regionValues } from "means";
import { numberText } from "numbers";
import { byId, joined } from "page";
import { isHidden, plotCaption, plotFigure } from "plot";
import { imageOf } from "slices";
import { state } from "state";
import { marksOf } from "values";
import { originOf, viewOf } from "view";
import { voxelName, voxelSeries, voxelValues } from "voxel";

const PLOT_PIXELS = 300;
const LEGEND_LINE_PIXELS = 19;
const Z_DIGITS = 4;

export const seriesOf = (shown, view) => (shown.subject === "voxel" ? voxelSeries(shown, view) : regionSeries(shown.drawing, view));
const subjectOf = (shown) => (shown.subject === "voxel" ? voxelName(shown) : "regions");
const originParts = ({ level, denoising }) => [level.replace(" µT", "uT"), denoising !== "denoised" && denoising];
const plotParts = (shown, view) => [view.plot.title.toLowerCase(), ...originParts({ level: view.plotLevel, denoising: view.denoising }), subjectOf(shown)];

async function saveMap(shown, view) {
  const figure = imageFigure(shown, view, await imageOf(shown.z, view.map), { width: COLUMN_PIXELS, height: 1.5 * COLUMN_PIXELS, forPrint: true });
  const voxel = shown.marks && shown.subject === "voxel" && voxelName(shown);
  const parts = [view.map.name, ...originParts(originOf(view.map, view)), nz > 1 && `slice ${shown.z}`, voxel];
  await saveFigure(parts, byId("format").value, figure, joined([imageCaption(shown, view), voxel && `marked: ${voxel}`], "; "));
}

// With the zoom and the hidden curves of the plot on the page.
async function savePlot(shown, view) {
  const series = (await seriesOf(shown, view)).filter((one) => !isHidden(one, shown, view));
  const figure = plotFigure(shown, view, series, COLUMN_PIXELS);
  const legendLines = Math.ceil(figure.data.filter((trace) => trace.showlegend).length / 2);
  Object.assign(figure.layout, { width: COLUMN_PIXELS, height: PLOT_PIXELS + LEGEND_LINE_PIXELS * legendLines });
  await saveFigure(plotParts(shown, view), byId("format").value, figure, plotCaption(shown, view));
}

async function saveSpectra(shown, view) {
  const short = (value, digits) => Number(value?.toPrecision(digits));
  const denoisingOf = ({ isMeasured }) => (isMeasured && view.denoising ? "without denoising" : view.denoising);
  const rows = (await seriesOf(shown, view)).flatMap((series) => series.x.map((x, i) => [
    series.region?.name ?? voxelName(shown), series.level ?? view.set.label, denoisingOf(series), joined([series.scan, series.name]),
    short(x, 7), short(series.y[i], Z_DIGITS), ...(series.points ? [short(series.points[i].sd, 2), series.points[i].count] : []),
  ]));
  const { axes } = view.plot;
  const subject = shown.subject === "voxel" ? ["voxel"] : ["region", "sd", "count"];
  const header = [subject[0], "level", "denoising", "series", axes?.xLabel ?? "offset_ppm", axes?.yLabel ?? "z", ...subject.slice(1)];
  saveTable(plotParts(shown, view), header, rows);
}

async function saveValues(shown, view) {
  const parts = ["values", ...originParts({ level: view.set.label, denoising: view.denoising }), subjectOf(shown)];
  const number = (value, map) => (Number.isFinite(value) ? numberText(value, map) : "");
  const row = (subject, entry, numbers) => {
    const { level, denoising } = originOf(entry.map, view);
    return [subject, level, denoising, entry.map.name, entry.map.unit, ...numbers, marksOf(entry).join("; ")];
  };
  const header = (subject, numbers) => [subject, "level", "denoising", "map", "unit", ...numbers, "note"];
  if (shown.subject === "voxel") {
    const { values } = await voxelValues(shown, view);
    const rows = values.map((entry) => row(voxelName(shown), entry, [number(entry.value, entry.map), number(entry.error, { values: entry.map.error })]));
    saveTable(parts, header("voxel", ["value", "se"]), rows);
  } else {
    const rows = (await regionValues(shown.drawing, view)).flatMap(({ region, values }) => values.map((entry) => (
      row(region.name, entry, [entry.count, number(entry.mean, entry.map), number(entry.sd, entry.map)]))));
    saveTable(parts, header("region", ["count", "mean", "sd"]), rows);
  }
}

export function listenToDownloads() {
  const buttons = { "save-map": saveMap, "save-plot": savePlot, "save-spectra": saveSpectra, "save-values": saveValues };
  for (const [id, save] of Object.entries(buttons)) byId(id).addEventListener("click", () => save(state, viewOf(state)));
}
