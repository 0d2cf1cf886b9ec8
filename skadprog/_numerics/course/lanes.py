"""Several neighbours in an array as one value, which the processor adds or multiplies in one step.

The filter's rows are too short for the compiler to do this by itself, and its matrices too small for BLAS.
LLVM splits the value where registers are narrower. The last axis must be contiguous and a multiple of
`LANES` long, as `arrays.padded` makes it.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import TypingError, types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from skadprog._numerics.course.constants import MOST_LANES

# A product keeps four sums of lanes in registers. Without AVX-512, there is room for only half as many lanes.
*_, _FEATURES = cpu_target.target_context.codegen().magic_tuple()  # by which the cache is filed too
LANES = MOST_LANES if "+avx512f" in _FEATURES else MOST_LANES // 2

_intrinsic: Any = intrinsic  # mypy would ask callers for the first argument, which numba supplies
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_ALIGNMENT = 8  # bytes: that of any array of floats


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


_LANES = _Lanes()


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        super().__init__(manager, kind, _VECTOR)


def _address(context: Any, builder: Any, kind: types.Array, array: Any, index: Any) -> Any:
    fields = context.make_array(kind)(context, builder, array)
    places = cgutils.unpack_tuple(builder, index)
    first = cgutils.get_item_pointer(
        context, builder, kind, fields, places, boundscheck=context.enable_boundscheck
    )
    return builder.bitcast(first, _VECTOR.as_pointer())


def _index_type(array: types.Array, index: tuple) -> types.Type:
    if (array.dtype, array.layout, array.ndim) != (types.float64, "C", len(index)):
        raise TypingError(f"Lanes need a contiguous array of floats and an index for each axis, not {array}.")
    return types.StarArgUniTuple(types.intp, len(index))


def _in_every_lane(builder: Any, value: Any) -> Any:
    if value.type == _VECTOR:
        return value
    position = ir.IntType(32)
    first = builder.insert_element(_VECTOR(ir.Undefined), value, position(0))
    return builder.shuffle_vector(first, first, ir.VectorType(position, LANES)(None))


@_intrinsic
def load(_: Any, array: Any, *index: Any) -> Any:
    """The lanes that begin at `array[index]`."""

    def generate(context: Any, builder: Any, _: Any, values: list) -> Any:
        return builder.load(_address(context, builder, array, *values), align=_ALIGNMENT)

    return _LANES(array, _index_type(array, index)), generate


@_intrinsic
def store(_: Any, lanes: Any, array: Any, *index: Any) -> Any:
    """Write the `lanes` from `array[index]` on."""

    def generate(context: Any, builder: Any, _: Any, values: list) -> None:
        builder.store(values[0], _address(context, builder, array, *values[1:]), align=_ALIGNMENT)

    return types.none(_LANES, array, _index_type(array, index)), generate


@_intrinsic
def zeros(_: Any) -> Any:
    return _LANES(), lambda *_: _VECTOR(None)


@_intrinsic
def sum_of(_: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: list) -> Any:
        number = ir.DoubleType()
        kind = ir.FunctionType(number, [number, _VECTOR])
        add_up = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fadd.v{LANES}f64")
        return builder.call(add_up, [number(0.0), *values])

    return types.float64(_LANES), generate


@_intrinsic
def power_of_two(_: Any, exponent: Any) -> Any:
    """For a whole number from −1022 to 1023, which goes straight into the bits of a float's exponent."""

    def generate(context: Any, builder: Any, _: Any, values: list) -> Any:
        integer = ir.IntType(64)
        whole = builder.sext(builder.fptosi(values[0], ir.IntType(32)), integer)
        bits = builder.shl(builder.add(whole, integer(1023)), integer(52))
        return builder.bitcast(bits, ir.DoubleType())

    return types.float64(types.float64), generate


def _define(operation: Callable, instruction: str) -> None:
    """Let an operator work lane by lane. Its left operand may be a float."""

    @type_callable(operation)
    def result(_: Any) -> Callable:
        return lambda left, right: _LANES if right == _LANES and left in (_LANES, types.float64) else None

    @lower_builtin(operation, _Lanes, _Lanes)
    @lower_builtin(operation, types.float64, _Lanes)
    def generate(context: Any, builder: Any, _: Any, values: list) -> Any:
        left, right = values
        return getattr(builder, instruction)(_in_every_lane(builder, left), right)


_define(operator.add, "fadd")
_define(operator.iadd, "fadd")
_define(operator.sub, "fsub")
_define(operator.isub, "fsub")
_define(operator.mul, "fmul")
