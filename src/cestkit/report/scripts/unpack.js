// The inverse of packing.py. A block becomes a list of columns, each with a value for each of `count` voxels.
export async function inflate(text) {
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = letters.charCodeAt(i);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

export async function unpackBits(text, length) {
  const bytes = await inflate(text);
  const bits = new Uint8Array(length);
  for (let i = 0; i < length; i++) bits[i] = (bytes[i >> 3] >> (i & 7)) & 1;
  return bits;
}

// `convert` turns a whole number and the index of its column into a value.
export async function unpack(packed, count, convert = (whole) => whole) {
  const planes = await Promise.all(packed.planes.map(inflate));
  const missing = packed.missing && (await unpackBits(packed.missing, packed.columns * count));
  return Array.from({ length: packed.columns }, (_, column) => {
    const values = new Float64Array(count);
    let whole = 0;
    for (let row = 0, at = column * count; row < count; row++, at++) {
      let folded = 0;
      for (let plane = 0; plane < planes.length; plane++) folded |= planes[plane][at] << (8 * plane);
      whole = (packed.smooth ? whole : 0) + ((folded >>> 1) ^ -(folded & 1));
      values[row] = missing && missing[at] ? NaN : convert(whole, column);
    }
    return values;
  });
}

const kinds = {
  values: ({ steps }, packed, count) => unpack(packed, count, (whole, column) => whole * steps[column]),

  errors({ digits }, packed, count) {
    const lowest = 10 ** (digits - 1);
    return unpack(packed, count, (place) => {
      const decade = Math.floor(place / (9 * lowest));
      return ((place - 9 * lowest * decade + lowest) / lowest) * 10 ** decade;
    });
  },

  async flags(_, packed, count) {
    const bits = await unpackBits(packed.bits, packed.columns * count);
    return Array.from({ length: packed.columns }, (_, column) => bits.subarray(column * count, (column + 1) * count));
  },

  async rows({ step, components }, packed, count) {
    const weights = await unpack(packed.weights, count);
    const points = await unpack(packed.residual, count, (whole) => whole * step);
    points.forEach((values, point) => weights.forEach((weight, component) => {
      const height = step * components[component][point];
      for (let row = 0; row < count; row++) values[row] += height * weight[row];
    }));
    return points;
  },
};

export const unpackBlock = (description, packed, count) => kinds[description.kind](description, packed, count);
