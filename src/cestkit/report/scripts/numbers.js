// Numbers with as many digits as the page holds of them.
import { data } from "data";

function inBlock(value, block, column) {
  if (!Number.isFinite(value)) return "none";
  if (block.kind === "errors") return value < 10 ** block.digits ? value.toPrecision(block.digits) : String(Number(value.toPrecision(block.digits)));
  return value.toFixed(Math.min(Math.max(Math.round(-Math.log10(block.steps[column])), 0), 20));
}

export function numberText(value, map) {
  if (map.wholeNumbers && Number.isInteger(value)) return String(value);
  if (map.block) return inBlock(value, map.block, 0);
  return map.values ? inBlock(value, data.blocks[map.values[0]], map.values[1]) : "none";
}

export const errorText = (error, map) => (Number.isFinite(error) ? inBlock(error, data.blocks[map.error[0]]) : "");
export const meanText = ({ mean, sd }, map) => numberText(mean, map) + (Number.isFinite(sd) ? ` ± ${numberText(sd, map)}` : "");
