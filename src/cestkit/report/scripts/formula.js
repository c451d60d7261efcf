// Curves as formula.py records them. The operations are NumPy's, by their names.
const operations = {
  add: (a, b) => a + b, subtract: (a, b) => a - b, multiply: (a, b) => a * b, divide: (a, b) => a / b,
  power: Math.pow, negative: (a) => -a, absolute: Math.abs, square: (a) => a * a, sqrt: Math.sqrt,
  exp: Math.exp, log: Math.log, sin: Math.sin, cos: Math.cos, maximum: Math.max, minimum: Math.min,
  greater: (a, b) => a > b, greater_equal: (a, b) => a >= b, less: (a, b) => a < b, less_equal: (a, b) => a <= b,
  bitwise_and: (a, b) => a && b, bitwise_or: (a, b) => a || b, logical_and: (a, b) => a && b, logical_or: (a, b) => a || b,
};

// The formula as a function of the offset. `valueAt` gives a voxel's value for a place in the blocks.
export async function compiled(formula, valueAt) {
  if (formula === "offset") return (offset) => offset;
  if (typeof formula === "number") return () => formula;
  if (!Array.isArray(formula)) {
    const parameter = await valueAt(formula.column);
    return () => parameter;
  }
  const [name, ...formulas] = formula;
  const operands = await Promise.all(formulas.map((operand) => compiled(operand, valueAt)));
  return (offset) => operations[name](...operands.map((operand) => operand(offset)));
}
