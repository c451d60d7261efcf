// The one data set that a state shows: a level, with or without denoising.
import { data } from "data";
import { joined } from "page";

const NOT_REPEATED = "This page has it only with denoising.";

function foundIn(set, undenoised) {
  return undenoised ? set.undenoised : set.results;
}

const mapsIn = (found) => [...found.maps, ...found.analyses.flatMap((analysis) => analysis.parameters)];

// Without denoising the maps keep their order and color limits, so that the two can be compared.
function mapsOf(set, undenoised) {
  let maps = mapsIn(set.results);
  if (undenoised) {
    const repeated = mapsIn(set.undenoised);
    maps = maps.map(({ name, label, unit, group, limits, caution }) => {
      const same = repeated.find((map) => map.name === name);
      return same ? { ...same, limits } : { name, label, unit, group, caution, absent: NOT_REPEATED };
    });
  }
  const fields = [...set.own, ...data.common.filter((map) => !set.own.some((own) => own.name === map.name))];
  return [...maps, ...fields, data.anatomy];
}

const errorMap = ({ name, label, unit, error, errorLimits, caution }) => ({
  name: `${name}_se`, label: `Error of ${label}`, unit, caution, group: "Errors",
  values: error, limits: errorLimits, colors: data.errorColors,
});

// The curves of each analysis, its charts and its profiles. A set without spectra offers its sources' curves.
function plotsOf(analyses, sources, subject) {
  const plots = new Map();
  const offer = (plot) => plots.set(plot.name, plot);
  const all = [...analyses, ...sources.flatMap((source) => source.analyses)];
  if (subject === "voxel") all.forEach(({ name, title, curves }) => curves.length && offer({ name, title, analysis: name }));
  if (!plots.size) offer({ name: "spectra", title: "Spectra" });
  for (const { name, title, charts, profiles } of analyses) {
    if (subject === "voxel") charts.forEach((axes, n) => offer({ name: `${name} chart ${n}`, title: `${title}: ${axes.yLabel}`, analysis: name, axes, isChart: true }));
    profiles.forEach((axes, n) => offer({ name: `${name} profile ${n}`, title: profiles.length > 1 ? `${title}: ${axes.label}` : title, axes }));
  }
  return [...plots.values()];
}

// A large scan was analyzed without denoising in only some slices.
function nearestRepeated(z) {
  const repeated = [...data.slices.keys()].filter((other) => data.slices[other].isRepeated);
  return repeated.reduce((best, other) => (Math.abs(other - z) < Math.abs(best - z) ? other : best));
}

export function viewOf(state) {
  const set = data.sets.find((one) => one.name === state.set) ?? data.sets[0];
  const undenoised = data.denoised && state.undenoised;
  const maps = mapsOf(set, undenoised);
  const choices = [...maps, ...maps.filter((map) => map.error).map(errorMap)];
  const map = choices.find((one) => one.name === state.map) ?? choices.find((one) => one.values || one.block);
  const sources = (set.spectra ? [set] : data.sets.filter((one) => one.spectra && one.name)).map((one) => ({
    ...one.spectra, label: one.label, b0: one.own[0]?.values, analyses: foundIn(one, undenoised).analyses,
  }));
  const { analyses } = foundIn(set, undenoised);
  const plots = plotsOf(analyses, sources, state.subject);
  let denoising = "";
  if (data.denoised) denoising = undenoised ? "without denoising" : "denoised";
  const plot = plots.find((one) => one.name === state.plot) ?? plots[0];
  return {
    set, undenoised, denoising, maps, choices, map, sources, analyses, plots,
    plot,
    axesName: plot.axes ? plot.name : "spectra",
    plotLevel: set.spectra || plot.axes ? set.label : "at each acquired level",
    limits: state.limits[map.name] ?? map.limits?.map((limit) => rounded(limit, map.limits)),
    label: joined([set.label, denoising]),
    nearestRepeated: undenoised ? nearestRepeated(state.z) : state.z,
  };
}

// The level and the denoising that a map's values have. Fields are never denoised, and only B0 belongs to a level.
export function originOf(map, view) {
  if (map.group !== "Fields") return { level: view.set.label, denoising: view.denoising };
  return { level: view.set.own.includes(map) ? view.set.label : "", denoising: "" };
}

// A step for the color limits: a power of ten, a tenth to a hundredth of their distance.
export const limitStep = ([low, high]) => Number(`1e${Math.floor(Math.log10(high - low)) - 1}`);

function rounded(limit, limits) {
  const step = limitStep(limits);
  return Number((Math.round(limit / step) * step).toPrecision(10));
}
