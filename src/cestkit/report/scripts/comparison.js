// The figures of a comparison, for one region and map: the subjects, the groups' spectra, and their mean maps.
import { COLUMN_PIXELS } from "files";
import { aboutPoor, axis, FRAME, groupsFigure, markers, show, start, withUnit } from "groups";
import { byId, joined, plain } from "page";
import { unpack } from "unpack";

const data = JSON.parse(byId("comparison-data").textContent);
const isRegression = data.groups.length === 1;
const colorOf = (group) => data.colors[data.groups.indexOf(group) % data.colors.length];
const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;
const NEAR_WATER_PPM = 6;
const DASHES = ["solid", "dash", "dot", "dashdot"];
const COLOR_BAR_ROOM = 0.9; // of a map's width

function regressionFigure(points, map, slope) {
  const [x, y] = [points.map(({ at }) => at), points.map(({ value }) => value)];
  const ends = slope === null ? [] : [Math.min(...x), Math.max(...x)];
  const line = {
    type: "scatter", mode: "lines", x: ends, y: ends.map((end) => mean(y) + slope * (end - mean(x))),
    line: { color: "#343A40", width: 1.5 }, hoverinfo: "skip",
  };
  const dots = markers(points.map((point) => ({ ...point, x: point.at })), data.colors[0], "subjects");
  return { data: [line, dots], layout: { ...FRAME, xaxis: axis(plain(data.by)), yaxis: axis(withUnit(map)) } };
}

function showPoints(region, index) {
  const [map, values] = [data.maps[index], data.values[region][index]];
  const tests = data.tests.filter((test) => test.region === region && test.map === index);
  const points = data.points.map((point, i) => ({ ...point, value: values[i] })).filter(({ value }) => Number.isFinite(value));
  const figure = isRegression ? regressionFigure(points, map, tests[0]?.slope ?? null) : groupsFigure(points, data.groups, { ...data, map });
  const caption = [
    `${map.label} in ${data.regions[region]}, each subject's ${data.statistic === "measured" ? "value before denoising" : data.statistic}.`,
    ...tests.map(({ sentence }) => sentence),
    !tests.length && "No scan has this value.",
    data.covariates.length && `The result is adjusted for ${data.covariates.join(", ")}; the points are not.`,
    aboutPoor(points),
  ];
  return show("groups", figure, joined(caption, " "), [map.name, data.regions[region], `by ${data.by}`]);
}

function withBand(x, y, sd, line, more) {
  const known = [...x.keys()].filter((i) => Number.isFinite(y[i]));
  const edge = (sign) => known.map((i) => [x[i], y[i] + sign * (sd[i] ?? 0)]);
  const outline = [...edge(1), ...edge(-1).reverse()];
  const band = {
    type: "scatter", mode: "none", x: outline.map(([across]) => across), y: outline.map(([, up]) => up), yaxis: more.yaxis,
    fill: "toself", fillcolor: `${line.color}38`, hoverinfo: "skip", showlegend: false,
  };
  return [band, { type: "scatter", mode: "lines", x, y, line, showlegend: false, ...more }];
}

// A map that was corrected for B1 has no spectra of its own, so those of all levels stand beside it.
function showSpectra(region, map) {
  const all = data.spectra.filter((one) => one.region === region);
  const spectra = all.some(({ level }) => level === map.level) ? all.filter(({ level }) => level === map.level) : all;
  const levels = [...new Set(spectra.map(({ level }) => level))];
  const isNear = (x) => Math.abs(x) <= NEAR_WATER_PPM;
  const whole = byId("all-offsets").checked || spectra.some(({ x }) => x.filter(isNear).length < x.length / 2);
  const traces = spectra.flatMap(({ group, level, count, ...one }) => {
    const [x, z, sd] = [one.x, one.mean, one.sd].map((values) => values.filter((_, i) => whole || isNear(one.x[i])));
    const line = { color: colorOf(group), width: 1.3, dash: DASHES[levels.indexOf(level) % DASHES.length] };
    const name = plain(`${joined([group || "all subjects", level])} (n = ${count})`);
    const reference = spectra.find((other) => other.group === data.groups[0] && other.level === level);
    const apart = x.map((ppm, i) => z[i] - reference?.mean[reference.x.indexOf(ppm)]);
    return [...withBand(x, z, sd, line, { name, showlegend: true }), ...(isRegression ? [] : withBand(x, apart, sd, line, { yaxis: "y2" }))];
  });
  const layout = {
    ...FRAME, showlegend: true, legend: { orientation: "h", y: 1, yanchor: "bottom" },
    xaxis: axis("Offset (ppm)", { autorange: "reversed", anchor: isRegression ? "y" : "y2" }),
    yaxis: axis("Z", { domain: [isRegression ? 0 : 0.44, 1] }), yaxis2: axis("Difference in Z", { domain: [0, 0.4] }),
  };
  const caption = joined([
    `Z-spectra in ${data.regions[region]}: the mean over subjects, with a band of one standard deviation.`,
    !isRegression && `Below, the same less the mean of ${data.groups[0]}.`,
  ], " ");
  return show("spectra", { data: traces, layout }, caption, ["spectra", data.regions[region], map.level], { height: COLUMN_PIXELS });
}

// The means side by side under one color bar, and then the differences under another.
async function showMaps(index) {
  const [panels, map] = [data.panels[index], data.maps[index]];
  if (!byId("maps")) return;
  byId("maps").parentElement.hidden = !panels;
  if (!panels) return;
  const [height, width] = panels.rows[0].shape;
  const slots = panels.rows.reduce((sum, row) => sum + row.titles.length + COLOR_BAR_ROOM, 0);
  const layout = { ...FRAME, margin: { l: 4, r: 4, t: 36, b: 8 }, plot_bgcolor: panels.outside, annotations: [] };
  const traces = [];
  let slot = 0;
  for (const { titles, packed, limits: [zmin, zmax], step, colors } of panels.rows) {
    const planes = await unpack(packed, height * width, (whole) => zmin + whole * step);
    const colorbar = { x: (slot + titles.length) / slots, xpad: 0, thickness: 10, len: 0.8, nticks: 5, title: { text: plain(map.unit), side: "right" } };
    for (const [n, title] of titles.entries()) {
      const number = traces.length ? traces.length + 1 : "";
      const [x, y] = [`x${number}`, `y${number}`];
      const z = Array.from({ length: height }, (_, row) => Array.from(planes[n].subarray(row * width, (row + 1) * width)));
      traces.push({
        type: "heatmap", name: plain(title), z, zmin, zmax, colorscale: colors, colorbar, showscale: n === 0, xaxis: x, yaxis: y,
        hovertemplate: "%{z:.3g}<extra></extra>", hoverongaps: false,
      });
      const bare = { showticklabels: false, showgrid: false, zeroline: false, ticks: "", constrain: "domain", fixedrange: true };
      layout[`xaxis${number}`] = { ...bare, domain: [slot / slots, (slot + 0.96) / slots], anchor: y };
      layout[`yaxis${number}`] = { ...bare, range: [height - 0.5, -0.5], scaleanchor: x, scaleratio: panels.aspect, anchor: x };
      const note = (text, place) => layout.annotations.push({ text, showarrow: false, xref: `${x} domain`, yref: `${y} domain`, ...place });
      note(plain(title).replace(" minus ", " minus<br>"), { x: 0.5, y: 1, yanchor: "bottom" });
      panels.sides?.forEach((side, end) => note(side, { x: end, y: 0 }));
      slot += 1;
    }
    slot += COLOR_BAR_ROOM;
  }
  const caption = joined([
    `${map.label} on the template, in the slice ${panels.slice}.`,
    !isRegression && "The difference is neither tested nor adjusted for covariates.",
  ], " ");
  const print = { width: 2 * COLUMN_PIXELS, height: Math.round(((2 * COLUMN_PIXELS) / slots) * (height / width) * panels.aspect) + 60 };
  await show("maps", { data: traces, layout }, caption, [map.name, "maps"], print);
}

for (const button of document.querySelectorAll("[data-region]")) {
  button.addEventListener("click", () => {
    [byId("region").value, byId("map").value] = [button.dataset.region, button.dataset.map];
    byId("choices").dispatchEvent(new Event("input"));
    byId("comparison").scrollIntoView();
  });
}
await start(async () => {
  const [region, index] = ["region", "map"].map((id) => Number(byId(id).value));
  await Promise.all([showPoints(region, index), showSpectra(region, data.maps[index]), showMaps(index)]);
});
