"""`Lanes`: a Numba number type that holds one float32 for each of `LANES` independent problems.

Kernels use it like a scalar, and each operation is a vector instruction. Ordinary numbers are broadcast.
A comparison gives 1 or 0 in each lane; `&`, `|` and `where` work on those.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model
from numba.np.arrayobj import populate_array

from cestkit.numerics.jit import kernel

LANES = 16
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_FUSED = ["contract"]


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


Lanes: Any = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _operation(emit: Callable[..., Any]) -> Any:
    """An intrinsic that broadcasts a tuple of operands and hands them to `emit(builder, *vectors)`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors = []
        for value, kind in zip(cgutils.unpack_tuple(builder, arguments[0]), signature.args[0], strict=True):
            if kind != Lanes:
                scalar = context.cast(builder, value, kind, types.float32)
                first = builder.insert_element(_VECTOR(None), scalar, ir.IntType(32)(0))
                value = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))
            vectors.append(value)
        return emit(builder, *vectors)

    return intrinsic(lambda _, operands: (Lanes(operands), generate))


def _teach(function: Any, emit: Callable[..., Any], unary: bool = False) -> None:
    """Make a Python operator or function work on `Lanes`."""
    apply = _operation(emit)
    if unary:
        overload(function, inline="never")(lambda a: (lambda a: apply((a,))) if a == Lanes else None)
    else:
        overload(function, inline="never")(lambda a, b: (lambda a, b: apply((a, b))) if Lanes in (a, b) else None)


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.uitofp(builder.fcmp_ordered(sign, a, b), _VECTOR)


def _extreme(sign: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(sign, a, b), a, b)


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, *operands: getattr(builder, name)(*operands, flags=_FUSED)


def _library(name: str) -> Callable[..., Any]:
    def emit(builder: Any, a: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32"), [a])

    return emit


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _teach(getattr(operator, _name), _arithmetic(_instruction))
    _teach(getattr(operator, f"i{_name}"), _arithmetic(_instruction))
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items():
    _teach(getattr(operator, _name), _comparison(_sign))
for _function, _sign in ((np.minimum, "<"), (np.maximum, ">"), (operator.and_, "<"), (operator.or_, ">")):
    _teach(_function, _extreme(_sign))
for _name in ("sqrt", "sin", "cos", "exp"):
    _teach(getattr(np, _name), _library(_name), unary=True)
_teach(operator.neg, _arithmetic("fneg"), unary=True)

_broadcast = _operation(lambda _, a: a)
_select = _operation(lambda builder, flag, a, b: builder.select(builder.fcmp_ordered(">", flag, _VECTOR(None)), a, b))


@kernel(inline="always")
def every(number: float) -> Any:
    """The same number in every lane."""
    return _broadcast((number,))


@kernel(inline="always")
def where(flag: Any, a: Any, b: Any) -> Any:
    return _select((flag, a, b))


@kernel()
def lane_zeros(rows: int, columns: int) -> np.ndarray:
    """Float32 zeros (rows, columns, lane), aligned for `as_lanes`."""
    size = rows * columns * LANES
    memory = np.zeros(size + LANES, np.float32)
    skip = -(np.int64(memory.ctypes.data) // 4) % LANES
    return memory[skip : skip + size].reshape((rows, columns, LANES))


@intrinsic
def as_lanes(_: Any, floats: Any) -> Any:
    """A view of an array from `lane_zeros` as (rows, columns) of `Lanes`."""
    kind = types.Array(Lanes, 2, "C")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source, view = (
            context.make_array(floats)(context, builder, arguments[0]),
            context.make_array(kind)(context, builder),
        )
        shape, strides = (cgutils.unpack_tuple(builder, sizes)[:2] for sizes in (source.shape, source.strides))
        populate_array(
            view, builder.bitcast(source.data, _VECTOR.as_pointer()), shape, strides, 4 * LANES, source.meminfo
        )
        context.nrt.incref(builder, floats, arguments[0])
        return view._getvalue()

    return kind(floats), generate
