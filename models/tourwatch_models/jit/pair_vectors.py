"""Vectors whose int32 lanes each hold two int16 values, for integer networks. For use inside kernels only."""

from typing import Any

from llvmlite import ir
from numba.core import types

from tourwatch_models.jit.codegen import LANES, VectorType, call_llvm, intrinsic, map_rows, shuffle_lanes

_PAIR_ROW = ir.VectorType(ir.IntType(32), LANES)
_AVX2_LANES = 16  # of int16


@intrinsic
def pack_pairs(_: Any, first: Any, second: Any) -> Any:
    """Return the pairs of two int16 vectors, with ``first`` in the low halves."""

    def emit_interleave(builder: Any, _: Any, *rows: Any) -> Any:
        order = [lane // 2 + lane % 2 * LANES for lane in range(2 * LANES)]
        return builder.bitcast(shuffle_lanes(builder, rows[0], rows[1], order), _PAIR_ROW)

    return VectorType(types.int32, 1)(first, second), map_rows(emit_interleave)


@intrinsic
def multiply_pairs(_: Any, pairs: Any, weights: Any) -> Any:
    """Return the dot product of each lane's pair with the scalar pair ``weights``, as int32."""

    def emit_portable(builder: Any, _: Any, *rows: Any) -> Any:
        shift = _PAIR_ROW([16] * LANES)
        low = builder.mul(*(builder.ashr(builder.shl(row, shift), shift) for row in rows))
        return builder.add(low, builder.mul(*(builder.ashr(row, shift) for row in rows)))

    def emit_avx2(builder: Any, _: Any, *rows: Any) -> Any:
        halves = [builder.bitcast(row, ir.VectorType(ir.IntType(16), 2 * LANES)) for row in rows]
        chunks = []
        for start in range(0, 2 * LANES, _AVX2_LANES):
            operands = [shuffle_lanes(builder, each, each, range(start, start + _AVX2_LANES)) for each in halves]
            chunks.append(call_llvm(builder, "llvm.x86.avx2.pmadd.wd", operands, ir.VectorType(ir.IntType(32), 8)))
        low, high = (shuffle_lanes(builder, chunks[i], chunks[i + 1], range(_AVX2_LANES)) for i in (0, 2))
        return shuffle_lanes(builder, low, high, range(LANES))

    return pairs(pairs, weights), map_rows(emit_portable, emit_avx2)
