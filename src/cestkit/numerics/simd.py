"""`Lanes`: a Numba number type that holds one float32 for each of `LANES` independent problems.

Kernels use it like a scalar, and each operation is a vector instruction. Ordinary numbers are broadcast.
A comparison gives 1 or 0 in each lane; `&`, `|` and `where` work on those.
`Doubles` is the same with one float64 for each of `DOUBLE_LANES` problems, and `Four` holds four neighbors in an array.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numba.np.arrayobj import populate_array

from cestkit.numerics.jit import subroutine

LANES, DOUBLE_LANES = 16, 4
_ALIGNMENT = 64
_FUSED = ["contract"]


class _LanesType(types.Type):
    def __init__(self, name: str, number: Any, count: int) -> None:
        self.number, self.count = number, count
        super().__init__(name)

    @property
    def vector(self) -> Any:
        return ir.VectorType(ir.FloatType() if self.number == types.float32 else ir.DoubleType(), self.count)


Lanes: Any = _LanesType("Lanes", types.float32, LANES)
Doubles: Any = _LanesType("Doubles", types.float64, DOUBLE_LANES)
Four: Any = _LanesType("Four", types.float32, 4)


def _in_lanes(*kinds: Any) -> bool:
    return any(isinstance(kind, _LanesType) for kind in kinds)


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, numba_type.vector)


def _result(*kinds: Any) -> Any:
    return next(filter(_in_lanes, kinds), Lanes)


def _lowered(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Code that broadcasts the operands and hands them to `emit(builder, *vectors)`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes, vectors = signature.return_type, []
        for value, kind in zip(arguments, signature.args, strict=True):
            if kind != lanes:
                scalar = context.cast(builder, value, kind, lanes.number)
                first = builder.insert_element(lanes.vector(None), scalar, ir.IntType(32)(0))
                value = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), lanes.count)(None))
            vectors.append(value)
        return emit(builder, *vectors)

    return generate


def _teach(function: Any, emit: Callable[..., Any], unary: bool = False) -> None:
    """Make a Python operator or function work on `Lanes`."""
    if unary:
        type_callable(function)(lambda _: lambda a: a if _in_lanes(a) else None)
        lower_builtin(function, _LanesType)(_lowered(emit))
        return
    type_callable(function)(lambda _: lambda a, b: _result(a, b) if _in_lanes(a, b) else None)
    for kinds in ((_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType)):
        lower_builtin(function, *kinds)(_lowered(emit))


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.uitofp(builder.fcmp_ordered(sign, a, b), a.type)


def _extreme(sign: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(sign, a, b), a, b)


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, *operands: getattr(builder, name)(*operands, flags=_FUSED)


def _library(name: str) -> Callable[..., Any]:
    def emit(builder: Any, a: Any) -> Any:
        kind, symbol = ir.FunctionType(a.type, [a.type]), f"llvm.{name}.v{a.type.count}{a.type.element.intrinsic_name}"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, symbol), [a])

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
_teach(np.subtract, _arithmetic("fsub"))
_teach(operator.neg, _arithmetic("fneg"), unary=True)


@intrinsic
def every(_: Any, number: Any) -> Any:
    """The same number in every lane."""
    return _result(number)(number), _lowered(lambda _, a: a)


@intrinsic
def where(_: Any, flag: Any, a: Any, b: Any) -> Any:
    """`a` in the lanes whose `flag` is above 0, and `b` in the others."""

    def emit(builder: Any, flag: Any, a: Any, b: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", flag, flag.type(None)), a, b)

    return _result(flag, a, b)(flag, a, b), _lowered(emit)


@intrinsic
def four_from(_: Any, array: Any, start: Any) -> Any:
    """`array.flat[start : start + 4]` of a contiguous float32 array, as `Four`."""
    if array.dtype != types.float32 or array.layout != "C":
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.gep(context.make_array(array)(context, builder, arguments[0]).data, [arguments[1]])
        return builder.load(builder.bitcast(first, Four.vector.as_pointer()), align=4)

    return Four(array, start), generate


@intrinsic
def in_lane(_: Any, lanes: Any, index: Any) -> Any:
    """The number in one lane."""
    return lanes.number(lanes, index), lambda _, builder, __, arguments: builder.extract_element(*arguments)


@subroutine()
def _aligned_zeros(shape: tuple[int, int, int], dtype: Any) -> np.ndarray:
    size = shape[0] * shape[1] * shape[2]
    memory = np.zeros(size + LANES, dtype)
    skip = -np.int64(memory.ctypes.data) % _ALIGNMENT // memory.itemsize
    return memory[skip : skip + size].reshape(shape)


@subroutine("float32[:, :, ::1](int64, int64)")  # else it is compiled anew for each constant size
def lane_zeros(rows: int, columns: int) -> np.ndarray:
    """Float32 zeros (rows, columns, lane), aligned for `as_lanes`."""
    return _aligned_zeros((rows, columns, LANES), np.float32)


@subroutine("float64[:, :, ::1](int64, int64)")
def double_zeros(rows: int, columns: int) -> np.ndarray:
    """Float64 zeros (rows, columns, lane), aligned for `as_lanes`."""
    return _aligned_zeros((rows, columns, DOUBLE_LANES), np.float64)


def _recast(source_type: Any, view_type: Any, last_axis: int | None) -> Callable[..., Any]:
    """Code for a view of an array that drops its axis of lanes, or with `last_axis` gains one of that length."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source = context.make_array(source_type)(context, builder, arguments[0])
        view = context.make_array(view_type)(context, builder)
        shape, strides = (cgutils.unpack_tuple(builder, sizes) for sizes in (source.shape, source.strides))
        element = context.get_data_type(view_type.dtype)
        item_size = context.get_abi_sizeof(element)
        if last_axis is None:
            shape, strides = shape[:-1], strides[:-1]
        else:
            shape, strides = [*shape, cgutils.intp_t(last_axis)], [*strides, cgutils.intp_t(item_size)]
        data = builder.bitcast(source.data, element.as_pointer())
        populate_array(view, data, shape, strides, item_size, source.meminfo)
        context.nrt.incref(builder, source_type, arguments[0])
        return view._getvalue()

    return generate


@intrinsic
def as_lanes(_: Any, numbers: Any) -> Any:
    """A view of an array from `lane_zeros` or `double_zeros` as `Lanes` or `Doubles`, without its last axis."""
    kind = types.Array(Lanes if numbers.dtype == types.float32 else Doubles, numbers.ndim - 1, "C")
    return kind(numbers), _recast(numbers, kind, None)


@intrinsic
def as_numbers(_: Any, lanes: Any) -> Any:
    """The reverse of `as_lanes`, for a model that works through its lanes one by one."""
    kind = types.Array(lanes.dtype.number, lanes.ndim + 1, "C")
    return kind(lanes), _recast(lanes, kind, lanes.dtype.count)
