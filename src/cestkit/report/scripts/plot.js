// The plot of spectra, for the page and for print.
import { AXIS, FONT, joined, plain } from "page";
import { state, update } from "state";
import { viewOf } from "view";
import { voxelName } from "voxel";

const MOST_ENTRIES_ABOVE = 10; // a longer legend stands at the side, where it can scroll
const WHOLE = "whole"; // in place of a range: also the far offsets, which the plot leaves out at first
const NARROW_PIXELS = 480;

const styles = {
  dots: ({ color }) => ({ mode: "markers", marker: { color, size: 4.5 } }),
  rings: ({ color }) => ({ mode: "markers", marker: { color, size: 6, symbol: "circle-open" } }),
  line: ({ color, dash }) => ({ mode: "lines", line: { color, dash, width: 1.5 } }),
  "dotted line": ({ color, dash }) => ({ mode: "lines+markers", line: { color, dash, width: 1.5 }, marker: { color, size: 4.5 } }),
  doubtful: ({ color }) => ({ mode: "lines", line: { color, dash: "dot", width: 1 }, opacity: 0.6 }),
};

export function plotCaption(state, view) {
  const [subject, denoisedAs] = state.subject === "voxel" ? [voxelName(state), "rings"] : ["means of the regions", "lines"];
  const hasBoth = view.denoising === "denoised" && !view.plot.axes;
  return joined([view.plot.title, subject, view.plotLevel, hasBoth ? `measured (dots) and denoised (${denoisedAs})` : view.denoising]);
}

// What a legend entry stands for, whichever other curves there are. It hides all series of that name.
function curveName(series, view) {
  const level = view.sources.length > 1 && series.level;
  return joined([level, series.scan, series.region ? `region ${series.region.label}` : series.residualOf ?? series.name]);
}

export const isHidden = (series, state, view) => state.hidden.includes(curveName(series, view));

function trace(series, state, view) {
  const legend = series.legend ?? joined([series.scan, series.name]);
  return {
    ...styles[series.style](series),
    name: plain(legend || joined([series.region?.name, series.scan, series.name], " ")),
    x: series.x,
    y: series.y,
    yaxis: series.residualOf ? "y2" : "y",
    showlegend: Boolean(legend) && !series.residualOf,
    legendgroup: curveName(series, view),
    visible: isHidden(series, state, view) ? "legendonly" : true,
  };
}

export function plotFigure(state, view, series, width) {
  const traces = series.map((one) => trace(one, state, view));
  const { axes } = view.plot;
  const hasResidual = series.some((one) => one.residualOf);
  const [xLabel, yLabel] = axes ? [axes.xLabel, axes.yLabel].map(plain) : ["Offset (ppm)", "Z (fraction of M0)"];
  const atSide = traces.filter((one) => one.showlegend).length > MOST_ENTRIES_ABOVE && width > NARROW_PIXELS;
  const across = axes ? { autorange: axes.falling ? "reversed" : true } : { range: [...view.sources[0].range] };
  const layout = {
    font: FONT,
    margin: { l: 64, r: 8, t: 8, b: 44 },
    showlegend: true,
    legend: atSide ? { tracegroupgap: 0 } : { orientation: "h", y: 1.01, yanchor: "bottom", tracegroupgap: 0 },
    xaxis: { ...AXIS, ...across, title: { text: xLabel, standoff: 4 }, anchor: hasResidual ? "y2" : "y" },
    yaxis: { ...AXIS, title: { text: yLabel }, domain: [hasResidual ? 0.25 : 0, 1], rangemode: axes ? "normal" : "tozero" },
    yaxis2: { ...AXIS, title: { text: "Residual" }, domain: [0, 0.2], visible: hasResidual, zeroline: true, nticks: 4 },
  };
  for (const [axis, range] of Object.entries(state.plotZoom[view.axesName] ?? {})) {
    Object.assign(layout[axis], range === WHOLE ? { range: undefined, autorange: "reversed" } : { range: [...range], autorange: false });
  }
  return { data: traces, layout };
}

// What the user does to the plot goes into the state, and so outlasts a change of the data and a reload.
export function listenToPlot(place) {
  const zoom = () => state.plotZoom[viewOf(state).axesName];
  const zoomTo = (ranges) => update({ plotZoom: { ...state.plotZoom, [viewOf(state).axesName]: ranges } });
  place.on("plotly_restyle", () => {
    const others = state.hidden.filter((name) => !place.data.some(({ legendgroup }) => legendgroup === name));
    const hidden = place.data.filter(({ visible }) => visible === "legendonly").map(({ legendgroup }) => legendgroup);
    update({ hidden: [...others, ...hidden] });
  });
  place.on("plotly_relayout", (changes) => {
    const zoomed = Object.keys(changes).filter((key) => key.includes(".range[")).map((key) => key.split(".")[0]);
    if (zoomed.length) zoomTo({ ...zoom(), ...Object.fromEntries(zoomed.map((axis) => [axis, [...place.layout[axis].range]])) });
  });
  place.on("plotly_doubleclick", () => zoomTo(zoom() || viewOf(state).plot.axes ? undefined : { xaxis: WHOLE }));
}
