"""SIMD arithmetic on 32 pixels at once, for use inside kernels only.

Numba widens every small integer to 64 bits, and vectorises a loop only when LLVM can undo that and prove that no arrays
alias. A ``Vector`` makes the vectorisation explicit: it is one row of 32 lanes, or three rows for blue, green and red.
It keeps its dtype, wraps around on overflow, and broadcasts against scalars and single rows as a NumPy array does. A
scalar operand is cast to the vector's dtype. Comparisons give a *mask*: a vector of booleans.

LLVM lowers vectors to the instructions that the CPU has. ``vector_memory`` loads and stores them. The first parameter
of an ``@intrinsic`` is Numba's typing context, which callers omit.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import lower_builtin, type_callable

from tourwatch_models.jit.codegen import LANES as LANES
from tourwatch_models.jit.codegen import (
    Emitter,
    VectorType,
    broadcast_rows,
    call_in_chunks,
    call_llvm,
    get_broadcast_type,
    intrinsic,
    map_rows,
    shuffle_lanes,
)
from tourwatch_models.jit.decorators import jit_inline

type Vector = Any


def _define_operator(function: Any, emit: Emitter, result_dtype: Any = None) -> None:
    def infer_type(left: Any, right: Any) -> Any:
        common = get_broadcast_type(left, right)
        return common and VectorType(result_dtype or common.dtype, common.row_count)

    type_callable(function)(lambda _: infer_type)
    for operand_types in [(VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)]:
        lower_builtin(function, *operand_types)(map_rows(emit))


def _make_emitter(unsigned: str, signed: str = "", floating: str = "", comparison: str = "") -> Emitter:
    """Select an ``IRBuilder`` method by dtype. ``unsigned`` is also the default for the other two."""

    def emit(builder: Any, dtype: Any, *rows: Any) -> Any:
        name = floating if isinstance(dtype, types.Float) else signed if getattr(dtype, "signed", False) else ""
        options = {"flags": ("contract",)} if name in ("fadd", "fsub", "fmul") else {}  # permits fused multiply-add
        return getattr(builder, name or unsigned)(*([comparison] if comparison else []), *rows, **options)

    return emit


_define_operator(operator.add, _make_emitter("add", floating="fadd"))
_define_operator(operator.sub, _make_emitter("sub", floating="fsub"))
_define_operator(operator.mul, _make_emitter("mul", floating="fmul"))
_define_operator(operator.truediv, _make_emitter("udiv", "sdiv", "fdiv"))
_define_operator(operator.lshift, _make_emitter("shl"))
_define_operator(operator.rshift, _make_emitter("lshr", "ashr"))
_define_operator(operator.and_, _make_emitter("and_"))
_define_operator(operator.xor, _make_emitter("xor"))
_define_operator(operator.or_, _make_emitter("or_"))
for _symbol, _function in {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}.items():
    _define_operator(_function, _make_emitter("icmp_unsigned", "icmp_signed", "fcmp_ordered", _symbol), types.boolean)


def _make_binary_intrinsic(name: str, float_comparison: str = "") -> Callable[..., Any]:
    """Wrap a pair of LLVM integer intrinsics, such as ``llvm.umin`` and ``llvm.smin`` for the name ``min``.

    Floats select an operand by ``float_comparison``, because LLVM's float intrinsics spend time on NaN.
    """

    def emit(builder: Any, dtype: Any, *rows: Any) -> Any:
        if isinstance(dtype, types.Float):
            return builder.select(builder.fcmp_ordered(float_comparison, *rows), *rows)
        return call_llvm(builder, f"llvm.{'s' if dtype.signed else 'u'}{name}.v{LANES}i{dtype.bitwidth}", rows)

    return intrinsic(
        lambda _, left, right: (common := get_broadcast_type(left, right)) and (common(left, right), map_rows(emit))
    )


minimum = _make_binary_intrinsic("min", "<")
maximum = _make_binary_intrinsic("max", ">")
saturating_add = _make_binary_intrinsic("add.sat")
saturating_subtract = _make_binary_intrinsic("sub.sat")


def _make_reciprocal_intrinsic(instruction: str, emit_divisor: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    """Wrap an AVX estimate of 1 / divisor, which is several times as fast as the division that other CPUs use."""

    def emit_portable(builder: Any, _: Any, row: Any) -> Any:
        return builder.fdiv(row.type([1.0] * LANES), emit_divisor(builder, row))

    def emit_avx2(builder: Any, _: Any, row: Any) -> Any:
        return call_in_chunks(builder, f"llvm.x86.avx.{instruction}.ps.256", 8, row)

    return intrinsic(lambda _, value: (value(value), map_rows(emit_portable, emit_avx2)))


approx_reciprocal = _make_reciprocal_intrinsic("rcp", lambda _, row: row)
"""1 / value for float32, with a relative error of at most 1.5 x 2 ** -12."""

approx_reciprocal_sqrt = _make_reciprocal_intrinsic(
    "rsqrt", lambda builder, row: call_llvm(builder, f"llvm.sqrt.v{LANES}f32", [row])
)
"""1 / sqrt(value) for float32, to the same precision."""


@jit_inline
def approx_sqrt(value: Vector) -> Vector:
    """Return the square root of float32 values, to the precision of ``approx_reciprocal``."""
    return value * approx_reciprocal_sqrt(value + 1e-20)


@jit_inline
def absolute(value: Vector) -> Vector:
    return maximum(value, 0 - value)


@jit_inline
def absolute_difference(left: Vector, right: Vector) -> Vector:
    """Return ``abs(left - right)`` without the wraparound of unsigned subtraction."""
    return maximum(left, right) - minimum(left, right)


@jit_inline
def clamp(value: Vector, min_value: Vector, max_value: Vector) -> Vector:
    return minimum(maximum(value, min_value), max_value)


@intrinsic
def multiply_high(_: Any, left: Any, right: Any) -> Any:
    """Return ``left * right >> 16`` for 16-bit integers: multiplication by a fixed-point fraction."""

    def emit_portable(builder: Any, dtype: Any, *rows: Any) -> Any:
        wide_type, extend = ir.VectorType(ir.IntType(32), LANES), builder.sext if dtype.signed else builder.zext
        product = builder.mul(*(extend(row, wide_type) for row in rows))
        return builder.trunc(builder.lshr(product, wide_type([16] * LANES)), rows[0].type)

    def emit_avx2(builder: Any, dtype: Any, *rows: Any) -> Any:
        # LLVM often fails to reduce the portable form to this one instruction.
        return call_in_chunks(builder, f"llvm.x86.avx2.pmulh{'' if dtype.signed else 'u'}.w", 16, *rows)

    common = get_broadcast_type(left, right)
    return common and (common(left, right), map_rows(emit_portable, emit_avx2))


@intrinsic
def average(_: Any, left: Any, right: Any) -> Any:
    """Return ``(left + right + 1) >> 1`` for uint8, without overflow."""

    def emit_portable(builder: Any, _: Any, *rows: Any) -> Any:
        return builder.sub(builder.or_(*rows), builder.lshr(builder.xor(*rows), rows[0].type([1] * LANES)))

    def emit_avx2(builder: Any, _: Any, *rows: Any) -> Any:
        return call_llvm(builder, "llvm.x86.avx2.pavg.b", rows)

    return left(left, right), map_rows(emit_portable, emit_avx2)


@intrinsic
def where(_: Any, mask: Any, if_true: Any, if_false: Any) -> Any:
    """Select lanes as ``np.where`` does. One of ``if_true`` and ``if_false`` may be a scalar."""
    common: Any = get_broadcast_type(if_true, if_false)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments, signature.args, strict=True)
        operands = [broadcast_rows(context, builder, *pair, common) for pair in pairs]
        return cgutils.pack_array(builder, [builder.select(*rows) for rows in zip(*operands, strict=True)])

    return common(mask, if_true, if_false), generate


@intrinsic
def convert(_: Any, value: Any, dtype: Any) -> Any:
    """Cast as ``astype`` does, between two integer dtypes or an integer and a float. A scalar fills one row."""
    result_type = VectorType(dtype.instance_type, getattr(value, "row_count", 1))

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        source, target = getattr(value, "dtype", result_type.dtype), result_type.dtype
        if isinstance(source, types.Float) and isinstance(target, types.Integer):
            instruction = "fptosi" if target in types.signed_domain else "fptoui"
        elif isinstance(source, types.Integer) and isinstance(target, types.Float):
            instruction = "sitofp" if source in types.signed_domain else "uitofp"
        else:
            instruction = "trunc" if target.bitwidth <= source.bitwidth else "sext" if source.signed else "zext"
        row_type = context.get_value_type(result_type).element
        rows = broadcast_rows(context, builder, arguments[0], value, result_type)
        return cgutils.pack_array(builder, [getattr(builder, instruction)(row, row_type) for row in rows])

    return result_type(value, dtype), generate


@jit_inline
def to_float32(integers: Vector) -> Vector:
    """Convert by way of int32, for which the CPU has an instruction."""
    return convert(convert(integers, np.int32), np.float32)


@intrinsic
def mask_to_bits(_: Any, mask: Any) -> Any:
    """Pack a one-row mask into a uint32, with lane 0 as the least significant bit."""
    return types.uint32(mask), lambda _, builder, __, arguments: builder.bitcast(
        builder.extract_value(arguments[0], 0), ir.IntType(LANES)
    )


@intrinsic
def bits_to_mask(_: Any, word: Any) -> Any:
    """Invert ``mask_to_bits``."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        bits = context.cast(builder, arguments[0], word, types.uint32)
        return cgutils.pack_array(builder, [builder.bitcast(bits, ir.VectorType(ir.IntType(1), LANES))])

    return VectorType(types.boolean, 1)(word), generate


@intrinsic
def popcount(_: Any, word: Any) -> Any:
    """Count the set bits of a scalar integer."""
    return word(word), lambda _, builder, __, arguments: builder.ctpop(arguments[0])


count_trailing_zeros: Callable[..., int] = trailing_zeros


def _make_shuffle_intrinsic(get_source_lane: Callable[[int], int]) -> Callable[..., Any]:
    indices = [min(get_source_lane(lane), LANES - 1) for lane in range(LANES)]
    generate = map_rows(lambda builder, _, row: shuffle_lanes(builder, row, row, indices))
    return intrinsic(lambda _, vector: (vector(vector), generate))


select_even_pixels = _make_shuffle_intrinsic(lambda lane: lane // 3 * 6 + lane % 3)
"""Move pixels 0, 2, 4, 6 and 8 of interleaved BGR bytes to the first 15 lanes. The other lanes are unspecified."""

select_left_neighbours = _make_shuffle_intrinsic(lambda lane: abs(lane - 1))
select_right_neighbours = _make_shuffle_intrinsic(lambda lane: LANES - 1 - abs(LANES - 2 - lane))
"""Both reflect at the ends of the vector."""

duplicate_even_lanes = _make_shuffle_intrinsic(lambda lane: lane // 2 * 2)
duplicate_odd_lanes = _make_shuffle_intrinsic(lambda lane: lane // 2 * 2 + 1)


@intrinsic
def split_channels(_: Any, pixels: Any) -> Any:
    """Return the blue, green and red rows as a tuple. A one-row vector is returned three times."""
    result_type = types.UniTuple(VectorType(pixels.dtype, 1), 3)

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        rows = broadcast_rows(context, builder, arguments[0], pixels, VectorType(pixels.dtype, 3))
        return context.make_tuple(builder, result_type, [cgutils.pack_array(builder, [row]) for row in rows])

    return result_type(pixels), generate


@intrinsic
def stack_channels(_: Any, first: Any, second: Any, third: Any) -> Any:
    """Invert ``split_channels``."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return cgutils.pack_array(builder, [builder.extract_value(argument, 0) for argument in arguments])

    return VectorType(first.dtype, 3)(first, second, third), generate
