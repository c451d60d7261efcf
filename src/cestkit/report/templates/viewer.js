"use strict";
(() => {
  const byId = (id) => document.getElementById(id);
  const data = JSON.parse(byId("viewer-data").textContent);
  const [nx, ny] = data.grid;
  const slices = Object.keys(data.slices).map(Number);
  const config = { displaylogo: false, responsive: true, modeBarButtons: [["toImage", "resetScale2d"]] };
  const font = { family: "system-ui, sans-serif", size: 13 };
  const decoded = new Map();
  let [x, y] = data.start;

  // The inverse of `pack` in packing.py: a list of columns.
  async function unpack(text, count, steps, smooth = true) {
    const zipped = new Blob([Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0))]).stream();
    const bytes = new Uint8Array(await new Response(zipped.pipeThrough(new DecompressionStream("deflate"))).arrayBuffer());
    const total = bytes.length / 2;
    return Array.from({ length: total / count }, (_, column) => {
      let value = 0;
      return Float64Array.from({ length: count }, (_, row) => {
        const folded = bytes[column * count + row] | (bytes[total + column * count + row] << 8);
        value = (((smooth ? value : 0) + ((folded >> 1) ^ -(folded & 1))) << 16) >> 16;
        return value === -32768 ? NaN : value * (steps[column] ?? steps);
      });
    });
  }

  async function decode(packed) {
    const [inside] = await unpack(packed.mask, nx * ny, 1);
    let count = 0;
    const slice = { rows: Int32Array.from(inside, (flag) => (flag ? count++ : -1)) };
    slice.maps = await unpack(packed.maps, count, data.steps);
    slice.plain = packed.plain && (await unpack(packed.plain, count, data.plain.steps));
    slice.levels = packed.levels && (await Promise.all(packed.levels.map(async (level, i) => ({
      z: await unpack(level.z, count, data.zStep),
      difference: await unpack(level.measured, count, data.zStep, false),
      parameters: level.parameters ? await unpack(level.parameters, count, data.levels[i].steps) : [],
      sampled: await Promise.all(level.sampled.map((text) => unpack(text, count, data.zStep))),
    }))));
    return slice;
  }

  // NumPy's functions by their names, as OPERATIONS in formula.py lists them.
  const operations = {
    add: (a, b) => a + b, subtract: (a, b) => a - b, multiply: (a, b) => a * b, divide: (a, b) => a / b,
    power: Math.pow, negative: (a) => -a, absolute: Math.abs, square: (a) => a * a, sqrt: Math.sqrt,
    exp: Math.exp, log: Math.log, sin: Math.sin, cos: Math.cos, maximum: Math.max, minimum: Math.min,
    greater: (a, b) => a > b, greater_equal: (a, b) => a >= b, less: (a, b) => a < b, less_equal: (a, b) => a <= b,
    bitwise_and: (a, b) => a && b, bitwise_or: (a, b) => a || b, logical_and: (a, b) => a && b, logical_or: (a, b) => a || b,
  };

  // The value of a formula from `formula_of` in formula.py.
  function evaluate(formula, offset, parameters) {
    if (formula === "offset") return offset;
    if (typeof formula === "number") return formula;
    if (!Array.isArray(formula)) return parameters[formula.column];
    const [operation, ...operands] = formula;
    return operations[operation](...operands.map((operand) => evaluate(operand, offset, parameters)));
  }

  // The curve that residuals are taken from.
  const wholeCurve = (level) => level.curves.find((curve) => !curve.pool && "formula" in curve);

  const title = (map) => map.label + (map.level ? `, ${map.level}` : "");

  function drawImage(slice, column) {
    const map = data.maps[byId("map").value];
    const { across, sides, aspect } = data.view;
    const [width, height] = across === 0 ? [nx, ny] : [ny, nx];
    const image = Array.from({ length: height }, (_, j) => Array.from({ length: width }, (_, i) => {
      const value = column[slice.rows[across === 0 ? i * ny + j : j * ny + i]];
      return Number.isFinite(value) ? value : null;
    }));
    const axis = (index, reverse) => {
      const range = data.box[index].map((end) => end - 0.5);
      return { range: reverse ? range.reverse() : range, showgrid: false, zeroline: false, constrain: "domain",
        title: { text: `${"xy"[index]} (voxel)`, standoff: 4 } };
    };
    const [i, j] = across === 0 ? [x, y] : [y, x];
    return Plotly.react("image", [{
      type: "heatmap", z: image, colorscale: data.colors[map.colors], hoverongaps: false,
      zmin: Number(byId("low").value), zmax: Number(byId("high").value),
      colorbar: { title: { text: map.unit, side: "right" }, thickness: 14 }, hovertemplate: "%{z:.4g}<extra></extra>",
    }], {
      font, margin: { l: 50, r: 0, t: 24, b: 44 }, plot_bgcolor: data.outside, uirevision: "kept",
      xaxis: axis(across, data.view.reverse_across),
      yaxis: { ...axis(1 - across, data.view.reverse_up), scaleanchor: "x", scaleratio: aspect },
      shapes: [["white", 4], ["#e4002b", 2]].map(([color, width]) => (
        { type: "rect", x0: i - 0.7, x1: i + 0.7, y0: j - 0.7, y1: j + 0.7, line: { color, width } })),
      annotations: (sides || []).map((text, side) => (
        { text, xref: "x domain", yref: "y domain", x: side, y: 0, showarrow: false, bgcolor: "white" })),
    }, config);
  }

  function spectrumTraces(level, stored, row, shift, parameters) {
    const clean = stored.z.map((column) => column[row]);
    const measured = stored.difference.map((column, i) => column[row] + (clean[i] || 0));
    const offsets = level.offsets.map((offset) => offset - shift);
    const points = { mode: "markers", marker: { color: "#7b8494", size: 5 } };
    const rings = { mode: "markers", marker: { color: "#e4002b", size: 6, symbol: "circle-open" } };
    const traces = [{ name: "measured", x: offsets, y: measured, ...points }];
    if (data.denoised) traces.push({ name: "denoised", x: level.offsets, y: clean, ...rings });
    if (!level.curves.length) return traces;

    const between = (from, to, count) => Array.from({ length: count }, (_, i) => from + ((to - from) * i) / (count - 1));
    const fine = [...between(...level.range, 400), ...between(level.offsets[0], level.offsets.at(-1), 200)].sort((a, b) => a - b);
    for (const curve of level.curves) {
      const drawn = "formula" in curve
        ? { x: fine, y: fine.map((offset) => evaluate(curve.formula, offset, parameters)) }
        : { x: curve.offsets, y: stored.sampled[curve.sampled].map((column) => column[row]) };
      traces.push({ name: curve.label, ...drawn, mode: "lines", line: { color: curve.color, width: 1.5 } });
    }
    const whole = wholeCurve(level);
    if (!whole) return traces;
    const residual = (name, at, values, style) => ({
      name, x: at, y: values.map((value, i) => value - evaluate(whole.formula, at[i], parameters)), yaxis: "y2", showlegend: false, ...style,
    });
    traces.push(residual("residual", offsets, measured, points));
    if (data.denoised) traces.push(residual("denoised residual", level.offsets, clean, rings));
    return traces;
  }

  function drawVoxel(slice, z, columnOf) {
    const row = slice.rows[x * ny + y];
    const index = Number(byId("level").value);
    const level = data.levels[index];
    const stored = row >= 0 && slice.levels?.[index];
    const parameters = stored ? stored.parameters.map((column) => column[row]) : [];
    const shift = stored && level.b0 !== null ? slice.maps[level.b0][row] || 0 : 0;
    const nearest = slices.filter((other) => data.slices[other].levels).sort((a, b) => Math.abs(a - z) - Math.abs(b - z))[0];
    byId("message").textContent = `Voxel (${x}, ${y}, ${z})`
      + (row < 0 ? " is outside the mask." : stored ? "" : `: its spectra were thinned out; slice ${nearest} has them.`);

    const values = row < 0 ? [] : data.maps.flatMap((map, i) => (
      map.level && map.level !== level.name ? [] : [[map.level ? `${map.level}/${map.name}` : map.name, title(map), columnOf(i)[row]]]));
    values.push(...parameters.map((value, i) => [level.parameters[i], level.parameters[i].replaceAll("_", " "), value]));
    byId("values").replaceChildren(...values.map(([name, label, value]) => {
      const entry = document.createElement("div");
      entry.dataset.name = name;
      for (const text of [label, Number.isFinite(value) ? String(Number(value.toPrecision(4))) : "none"]) {
        entry.appendChild(document.createElement("span")).textContent = text;
      }
      return entry;
    }));
    const fitted = Boolean(wholeCurve(level));
    return Plotly.react("spectrum", stored ? spectrumTraces(level, stored, row, shift, parameters) : [], {
      font, margin: { l: 62, r: 8, t: 24, b: 44 }, uirevision: "kept", legend: { orientation: "h", y: 1.02, yanchor: "bottom" },
      xaxis: { title: { text: "Offset (ppm)" }, range: [...level.range], anchor: fitted ? "y2" : "y", zeroline: false },
      yaxis: { title: { text: "Z (fraction of M0)" }, domain: [fitted ? 0.25 : 0, 1], rangemode: "tozero" },
      yaxis2: { title: { text: "Residual (Z)" }, domain: [0, 0.2], visible: fitted },
    }, config);
  }

  async function draw() {
    const z = slices[byId("slice").value];
    if (!decoded.has(z)) decoded.set(z, decode(data.slices[z]));
    const slice = await decoded.get(z);
    if (z !== slices[byId("slice").value]) return; // the slider moved on meanwhile
    const plainOf = (map) => slice.plain?.[data.plain.maps.indexOf(map)];
    const chosen = Number(byId("map").value);
    byId("plain").disabled = !plainOf(chosen);
    if (byId("plain").disabled) byId("plain").checked = false;
    const columnOf = (map) => (byId("plain").checked && plainOf(map)) || slice.maps[map];
    byId("slice-name").textContent = z;
    await Promise.all([drawImage(slice, columnOf(chosen)), drawVoxel(slice, z, columnOf)]);
  }

  function chooseMap() {
    const map = data.maps[byId("map").value];
    [byId("low").value, byId("high").value] = map.limits.map((limit) => Number(limit.toPrecision(3)));
    if (map.level) byId("level").value = data.levels.findIndex((level) => level.name === map.level);
    return draw();
  }

  function moveTo(i, j) {
    const voxel = data.view.across === 0 ? [i, j] : [j, i];
    [x, y] = voxel.map((index, axis) => Math.min(Math.max(index, 0), data.grid[axis] - 1));
    draw();
  }

  function step(event) {
    const move = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowDown: [0, -1], ArrowUp: [0, 1] }[event.key];
    if (!move) return;
    event.preventDefault();
    const [i, j] = data.view.across === 0 ? [x, y] : [y, x];
    moveTo(i + (data.view.reverse_across ? -move[0] : move[0]), j + (data.view.reverse_up ? -move[1] : move[1]));
  }

  byId("map").append(...data.maps.map((map, i) => new Option(title(map), i)));
  byId("level").append(...data.levels.map((level, i) => new Option(level.name || "B1-corrected", i)));
  Object.assign(byId("slice"), { max: slices.length - 1, value: slices.indexOf(data.start[2]) });
  byId("level").parentElement.hidden = data.levels.length === 1;
  byId("slice").parentElement.hidden = slices.length === 1;
  byId("map").addEventListener("input", chooseMap);
  for (const id of ["slice", "low", "high", "plain", "level"]) byId(id).addEventListener("input", draw);
  byId("image").addEventListener("keydown", step);
  chooseMap().then(() => {
    byId("image").on("plotly_click", ({ points: [point] }) => {
      byId("image").focus({ preventScroll: true });
      moveTo(point.x, point.y);
    });
    byId("viewer").dataset.ready = "yes";
  });
})();
