// Files for the user to keep: tables, and figures at the size of a journal's column.
import { element, FONT, plain } from "page";
import { Plotly } from "plotly";

const COLUMN_MM = 85;
export const COLUMN_PIXELS = 400; // at which the font prints at 7 points
const PRINT_DPI = 600;
const LINE_PIXELS = 15;
const LETTER_PIXELS = 6.8; // a little more than the mean
const MOST_NAME_LETTERS = 180;
const MINUS_SIGN = /(?<![\p{L}\p{N}])[-−](?=\d)/gu;
const BYTE_ORDER_MARK = "\uFEFF"; // without it, Excel does not read UTF-8

const inName = (text) => text.replace(MINUS_SIGN, "minus").replace(/[^\p{L}\p{N}.]+/gu, "-").replace(/^-|-$/g, "");

// A file is named by the page's subject and the `parts`.
export function fileStem(parts) {
  const words = [document.querySelector("main").dataset.stem, ...parts].filter(Boolean);
  return words.map(inName).join("_").slice(0, MOST_NAME_LETTERS);
}

// Returns the file's name.
export function saveFile(parts, suffix, content) {
  const download = `${fileStem(parts)}.${suffix}`;
  const href = URL.createObjectURL(new Blob([content]));
  element("a", { href, download }).click();
  return download;
}

// As in the run's own tables, text that a spreadsheet would run as a formula gets a leading apostrophe.
function cell(value) {
  if (typeof value === "number") return Number.isFinite(value) ? String(value) : "";
  const text = /^\s*[=+@-]/.test(value ?? "") && Number.isNaN(Number(value)) ? `'${value}` : value ?? "";
  return /[",\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

export function saveTable(parts, header, rows) {
  saveFile(parts, "csv", BYTE_ORDER_MARK + [header, ...rows].map((row) => `${row.map(cell).join(",")}\r\n`).join(""));
}

function wrapped(text, letters) {
  const lines = [];
  for (const word of text.split(" ")) {
    if (lines.length && lines.at(-1).length + word.length < letters) lines[lines.length - 1] += ` ${word}`;
    else lines.push(word);
  }
  return lines;
}

// The caption goes under the figure, which has its `width` and `height` in pixels.
function captioned(layout, caption) {
  const lines = wrapped(caption, layout.width / LETTER_PIXELS);
  const room = LINE_PIXELS * lines.length + 6;
  const note = {
    text: lines.map(plain).join("<br>"), font: FONT, align: "left", showarrow: false,
    xref: "paper", x: 0, xanchor: "left", xshift: 2 - layout.margin.l, yref: "paper", y: 0, yanchor: "top", yshift: -layout.margin.b,
  };
  const margin = { ...layout.margin, b: layout.margin.b + room };
  return { ...layout, margin, height: layout.height + room, annotations: [...(layout.annotations ?? []), note] };
}

// `format` is "png" or "svg".
export async function saveFigure(parts, format, figure, caption) {
  const layout = captioned(figure.layout, caption);
  const { width, height } = layout;
  const mmPerPixel = COLUMN_MM / COLUMN_PIXELS;
  const scale = format === "png" ? (mmPerPixel * PRINT_DPI) / 25.4 : 1;
  const image = await Plotly.toImage({ data: figure.data, layout }, { format, width, height, scale, imageDataOnly: true });
  if (format === "png") return saveFile(parts, format, withResolution(Uint8Array.from(atob(image), (letter) => letter.charCodeAt(0))));
  const svg = new DOMParser().parseFromString(image, "image/svg+xml").documentElement;
  svg.setAttribute("width", `${(width * mmPerPixel).toFixed(1)}mm`);
  svg.setAttribute("height", `${(height * mmPerPixel).toFixed(1)}mm`);
  return saveFile(parts, format, new XMLSerializer().serializeToString(svg));
}

// A browser's PNG has no resolution, so a word processor would show it six times too large.
function withResolution(png) {
  const HEADER_BYTES = 33;
  const chunk = new Uint8Array(21);
  const numbers = new DataView(chunk.buffer);
  numbers.setUint32(0, 9);
  chunk.set(new TextEncoder().encode("pHYs"), 4);
  for (const at of [8, 12]) numbers.setUint32(at, Math.round(PRINT_DPI / 0.0254));
  chunk[16] = 1; // those are pixels a meter
  numbers.setUint32(17, crc32(chunk.subarray(4, 17)));
  return new Blob([png.subarray(0, HEADER_BYTES), chunk, png.subarray(HEADER_BYTES)]);
}

function crc32(bytes) {
  let sum = ~0;
  for (const byte of bytes) {
    sum ^= byte;
    for (let bit = 0; bit < 8; bit++) sum = (sum >>> 1) ^ (sum & 1 ? 0xedb88320 : 0);
  }
  return ~sum >>> 0;
}
