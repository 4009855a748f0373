"""The vector operations for keypoint descriptors, for use inside kernels. A cell is four adjacent lanes."""

from functools import reduce
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from tourwatch_models.jit.codegen import LANES, VectorType, call_llvm, intrinsic, shuffle_lanes

CELL_LANES = 4

EVEN_CELLS = [(first + second, cell) for first in (0, 2) for cell in range(4) for second in (0, 1)]
"""(operand, index among its even cells). In this order, no cell leaves its half of an AVX register."""


@intrinsic
def interleave_cells(_: Any, first: Any, second: Any, third: Any, fourth: Any) -> Any:
    """Return ``LANES`` cells as four rows. Cell i holds lane i of each of the four one-row operands."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        rows = [builder.extract_value(argument, 0) for argument in arguments]
        low, high = (shuffle_lanes(builder, rows[i], rows[i + 1], range(2 * LANES)) for i in (0, 2))
        order = [operand * LANES + lane for lane in range(LANES) for operand in range(CELL_LANES)]
        starts = range(0, len(order), LANES)
        return cgutils.pack_array(builder, [shuffle_lanes(builder, low, high, order[i : i + LANES]) for i in starts])

    return VectorType(first.dtype, CELL_LANES)(first, second, third, fourth), generate


@intrinsic
def select_even_cells(_: Any, first: Any, second: Any, third: Any, fourth: Any) -> Any:
    """Return cells 0, 2, 4 and 6 of four one-row operands, as two rows that hold them in the order ``EVEN_CELLS``."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        rows = [builder.extract_value(argument, 0) for argument in arguments]
        order = [
            row * LANES + 2 * cell * CELL_LANES + lane for row, cell in EVEN_CELLS[:8] for lane in range(CELL_LANES)
        ]
        return cgutils.pack_array(builder, [shuffle_lanes(builder, rows[i], rows[i + 1], order) for i in (0, 2)])

    return VectorType(first.dtype, 2)(first, second, third, fourth), generate


@intrinsic
def stack_rows(_: Any, first: Any, second: Any) -> Any:
    """Return two one-row vectors as one vector."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return cgutils.pack_array(builder, [builder.extract_value(argument, 0) for argument in arguments])

    return VectorType(first.dtype, 2)(first, second), generate


@intrinsic
def dot_product(_: Any, left: Any, right: Any) -> Any:
    """Return the int32 dot product of two int16 vectors of the same row count."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        wide_type = ir.VectorType(ir.IntType(32), LANES)
        pair_sums = []
        for row in range(left.row_count):  # LLVM reduces this form to multiply-and-add instructions
            products = builder.mul(*(builder.sext(builder.extract_value(each, row), wide_type) for each in arguments))
            even, odd = (shuffle_lanes(builder, products, products, range(start, LANES, 2)) for start in (0, 1))
            pair_sums.append(builder.add(even, odd))
        name = f"llvm.vector.reduce.add.v{LANES // 2}i32"
        return call_llvm(builder, name, [reduce(builder.add, pair_sums)], ir.IntType(32))

    return types.int32(left, right), generate
