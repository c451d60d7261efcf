// The B0 correction of a measured spectrum, by the cubic of numerics/interpolate.py.
const MOST_UNEVEN_STEPS = 4;

function slope(x, y, i) {
  if (i === 0) return (y[1] - y[0]) / (x[1] - x[0]);
  if (i === x.length - 1) return (y[i] - y[i - 1]) / (x[i] - x[i - 1]);
  const [before, after] = [x[i] - x[i - 1], x[i + 1] - x[i]];
  if (Math.max(before / after, after / before) > MOST_UNEVEN_STEPS) return (y[i + 1] - y[i - 1]) / (before + after);
  return (((y[i] - y[i - 1]) * after) / before + ((y[i + 1] - y[i]) * before) / after) / (before + after);
}

// The curve through (x, y) at each of `targets` plus `shift`. Both ascend. Beyond the ends, the end values hold.
export function resampled(x, y, targets, shift) {
  if (x.length < 2) return y;
  let i = 0;
  return targets.map((target) => {
    const position = target + shift;
    while (i < x.length - 2 && position > x[i + 1]) i++;
    const [step, rise] = [x[i + 1] - x[i], y[i + 1] - y[i]];
    const t = Math.min(Math.max((position - x[i]) / step, 0), 1);
    const bend = (1 - t) * (step * slope(x, y, i) - rise) - t * (step * slope(x, y, i + 1) - rise);
    return y[i] + t * (rise + (1 - t) * bend);
  });
}
