// The plot of spectra, for the page and for print.
import { AXIS, FONT, joined, plain } from "page";
import { voxelName } from "voxel";

const MOST_ENTRIES_ABOVE = 10; // a longer legend stands at the side, where it can scroll
const NARROW_PIXELS = 480;

const styles = {
  dots: ({ color }) => ({ mode: "markers", marker: { color, size: 4.5 } }),
  rings: ({ color }) => ({ mode: "markers", marker: { color, size: 6, symbol: "circle-open" } }),
  line: ({ color, dash }) => ({ mode: "lines", line: { color, dash, width: 1.5 } }),
  "dotted line": ({ color, dash }) => ({ mode: "lines+markers", line: { color, dash, width: 1.5 }, marker: { color, size: 4.5 } }),
  doubtful: ({ color }) => ({ mode: "lines", line: { color, dash: "dot", width: 1 }, opacity: 0.6 }),
};

export function plotCaption(state, view) {
  const level = view.set.spectra || view.plot.axes ? view.set.label : "at each acquired level";
  if (state.subject === "voxel") return joined([view.plot.title, voxelName(state), level, view.denoising]);
  const hasBoth = view.denoising === "denoised" && !view.plot.axes;
  return joined([view.plot.title, "means of the regions", level, hasBoth ? "measured (dots) and denoised (lines)" : view.denoising]);
}

function trace(series) {
  const legend = series.legend ?? series.name;
  return {
    ...styles[series.style](series),
    name: plain(legend || joined([series.region?.name, series.name], " ")),
    x: series.x,
    y: series.y,
    yaxis: series.isResidual ? "y2" : "y",
    showlegend: Boolean(legend) && !series.isResidual,
    legendgroup: series.region && `${series.region.label} ${series.level}`,
  };
}

export function plotFigure(state, view, series, width) {
  const traces = series.map(trace);
  const { axes } = view.plot;
  const hasResidual = series.some((one) => one.isResidual);
  const [xLabel, yLabel] = axes ? [axes.xLabel, axes.yLabel].map(plain) : ["Offset (ppm)", "Z (fraction of M0)"];
  const atSide = traces.filter((one) => one.showlegend).length > MOST_ENTRIES_ABOVE && width > NARROW_PIXELS;
  const across = axes ? { autorange: axes.falling ? "reversed" : true } : { range: [...view.sources[0].range] };
  const layout = {
    font: FONT,
    margin: { l: 64, r: 8, t: 8, b: 44 },
    uirevision: axes ? view.plot.name : "spectra",
    showlegend: true,
    legend: atSide ? { tracegroupgap: 0 } : { orientation: "h", y: 1.01, yanchor: "bottom", tracegroupgap: 0 },
    xaxis: { ...AXIS, ...across, title: { text: xLabel, standoff: 4 }, anchor: hasResidual ? "y2" : "y" },
    yaxis: { ...AXIS, title: { text: yLabel }, domain: [hasResidual ? 0.25 : 0, 1], rangemode: axes ? "normal" : "tozero" },
    yaxis2: { ...AXIS, title: { text: "Residual" }, domain: [0, 0.2], visible: hasResidual, zeroline: true, nticks: 4 },
  };
  return { data: traces, layout };
}
