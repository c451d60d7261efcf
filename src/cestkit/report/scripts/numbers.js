// Numbers with as many digits as the page holds of them.
import { data } from "data";

const SD_DIGITS = 2;

function decimalsOf(map) {
  const step = map.block ? map.block.steps[0] : data.blocks[map.values[0]].steps[map.values[1]];
  return Math.min(Math.max(Math.round(-Math.log10(step)), 0), 20);
}

const fixed = (value, decimals) => value.toFixed(decimals).replace(/^-(?=[0.]+$)/, "");
const significant = (value, digits) => (value < 10 ** digits ? value.toPrecision(digits) : String(Number(value.toPrecision(digits))));
const isOfErrors = (map) => !map.block && data.blocks[map.values[0]].kind === "errors";

export function numberText(value, map) {
  if (!Number.isFinite(value)) return "none";
  if (map.wholeNumbers && Number.isInteger(value)) return String(value);
  return isOfErrors(map) ? significant(value, data.blocks[map.values[0]].digits) : fixed(value, decimalsOf(map));
}

// Both end at one decimal: the last of the spread's `digits`, or the last that the page holds of the value.
function withSpread(value, spread, digits, map) {
  if (!Number.isFinite(value + spread)) return numberText(value, map);
  const held = isOfErrors(map) ? numberText(value, map).split(".")[1]?.length ?? 0 : decimalsOf(map);
  const decimals = Math.min(held, Math.max(digits - 1 - Math.floor(Math.log10(spread.toPrecision(digits))), 0));
  return `${fixed(value, decimals)} ± ${fixed(spread && Math.max(spread, 10 ** -decimals), decimals)}`;
}

export const valueText = ({ value, error }, map) => withSpread(value, error, data.blocks[map.error?.[0]]?.digits, map);
export const meanText = ({ mean, sd }, map) => withSpread(mean, sd, SD_DIGITS, map);
