// The picture of a map with its marks, for the page and for print.
import { data, nx, ny, nz } from "data";
import { colorOf } from "drawing";
import { across, extentOf, frameOf, up } from "frame";
import { FONT, joined, plain } from "page";
import { originOf } from "view";

export const MARGIN = { l: 44, r: 76, t: 8, b: 40 };
const PRINT_MARGIN = { ...MARGIN, l: 4, r: 86, b: 6 };
const BAR_LENGTHS_MM = [100, 50, 20, 10, 5, 2, 1];

export function imageCaption(state, view) {
  const { level, denoising } = originOf(view.map, view);
  return joined([view.map.label, level, denoising, nz > 1 && `slice ${state.z}`]);
}

function heatmap(image, { map, limits }) {
  const pixelAt = across === 0 ? (i, j) => i * ny + j : (i, j) => j * ny + i;
  const z = Array.from({ length: data.grid[up] }, (_, j) => Array.from({ length: data.grid[across] }, (_, i) => image[pixelAt(i, j)]));
  const colorbar = { title: { text: plain(map.unit ?? ""), side: "right" }, thickness: 12, ypad: 0, xpad: 4, outlinewidth: 0, exponentformat: "power" };
  const scale = limits ? { zmin: limits[0], zmax: limits[1], colorscale: data.colors[map.colors], colorbar } : {};
  return { type: "heatmap", z, showscale: Boolean(limits && (map.values || map.block)), ...scale };
}

// The edges between each region's voxels and the others, as paths by label.
function outlines(plane) {
  const paths = new Map();
  const labelAt = (x, y) => (x >= 0 && x < nx && y >= 0 && y < ny ? plane[x * ny + y] : 0);
  plane?.forEach((label, pixel) => {
    if (!label) return;
    if (!paths.has(label)) paths.set(label, [[], []]);
    const [xs, ys] = paths.get(label);
    const [x, y] = [Math.floor(pixel / ny), pixel % ny];
    for (const [dx, dy] of [[-1, 0], [1, 0], [0, -1], [0, 1]]) {
      if (labelAt(x + dx, y + dy) === label) continue;
      xs.push(x + (dx - dy) / 2, x + (dx + dy) / 2, null);
      ys.push(y + (dy - dx) / 2, y + (dy + dx) / 2, null);
    }
  });
  return paths;
}

// A white line under a colored one shows on any map.
function stroked(paths) {
  const line = ({ path, dash }, color, width) => ({ mode: "lines", x: path[across], y: path[up], line: { color, width, dash } });
  return [...paths.map((one) => line(one, "white", one.width + 1.5)), ...paths.map((one) => line(one, one.color, one.width))];
}

function marks(state, extent, forPrint) {
  if (!state.marks) return [];
  const paths = [...outlines(state.drawing.planes[state.z])].map(([label, path]) => (
    { path, color: colorOf(label), width: label === state.active && !forPrint ? 3 : 2 }));
  if (state.subject === "voxel") {
    const around = (center, signs) => signs.map((sign) => center + 0.7 * sign);
    paths.push({ path: [around(state.x, [-1, 1, 1, -1, -1]), around(state.y, [-1, -1, 1, 1, -1])], color: "#e4002b", width: 2 });
  } else if (!forPrint && data.midline.axis < 2) {
    const path = extent.with(data.midline.axis, [state.midline, state.midline]);
    paths.push({ path, color: FONT.color, width: 0.5, dash: "4px,6px" });
  }
  return stroked(paths);
}

// For print, where there are no axes.
function scaleBar(frame) {
  if (!data.affine) return { shapes: [], annotations: [] };
  const voxelMm = Math.hypot(...data.affine.slice(0, 3).map((row) => row[across]));
  const widthMm = (frame.width / frame.voxelWidth) * voxelMm;
  const lengthMm = BAR_LENGTHS_MM.find((length) => length < widthMm / 4) ?? BAR_LENGTHS_MM.at(-1);
  const place = { xref: "paper", yref: "paper" };
  return {
    shapes: [{ ...place, type: "rect", x0: 0.02, x1: 0.02 + lengthMm / widthMm, y0: 0.975, y1: 0.985, fillcolor: FONT.color, line: { color: "white", width: 0.7 } }],
    annotations: [{ ...place, text: `${lengthMm} mm`, x: 0.02, y: 0.97, xanchor: "left", yanchor: "top", showarrow: false, bgcolor: "rgba(255,255,255,0.7)", borderpad: 0 }],
  };
}

export function imageFigure(state, view, image, { width, height, forPrint = false }) {
  const margin = { ...(forPrint ? PRINT_MARGIN : MARGIN), autoexpand: false };
  const extent = extentOf(state, view.map);
  const frame = frameOf(extent, width - margin.l - margin.r, height - margin.t - margin.b);
  const axis = (index, range) => ({ range, visible: !forPrint, showgrid: false, zeroline: false, title: { text: `${"xy"[index]} (voxel)`, standoff: 4 } });
  const note = (text, x, y) => ({ text, xref: "paper", yref: "paper", x, y, showarrow: false, bgcolor: "white" });
  const { shapes, annotations } = forPrint ? scaleBar(frame) : { shapes: [], annotations: [] };
  annotations.push(...(data.view.sides ?? []).map((text, side) => note(text, side, 0)));
  if (view.map.caution) annotations.push(note(view.map.caution, 0.5, 1));
  else if (view.map.absent) annotations.push(note("only with denoising", 0.5, 0.5));
  else if (view.nearestRepeated !== state.z && view.map.group !== "Fields") annotations.push(note(`without denoising, see slice ${view.nearestRepeated}`, 0.5, 0.5));
  const layout = {
    font: FONT, margin, shapes, annotations, showlegend: false, plot_bgcolor: data.outside,
    width: frame.width + margin.l + margin.r, height: frame.height + margin.t + margin.b,
    xaxis: axis(across, [...frame.horizontal]), yaxis: axis(up, [...frame.vertical]),
  };
  return { data: [heatmap(image, view), ...marks(state, extent, forPrint)], layout, frame };
}
