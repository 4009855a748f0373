"""The Numba type of a SIMD vector, and helpers that emit LLVM IR for it.

An *emitter* is a function ``(builder, dtype, *rows)`` that emits the IR for one row of each operand. A *code generator*
is Numba's ``(context, builder, signature, arguments)``, which emits the IR for a whole call.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending
from numba.core import cgutils, types

LANES = 32

type Emitter = Callable[..., Any]
type CodeGenerator = Callable[..., Any]

intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic


class VectorType(types.Type):
    """``row_count`` x ``LANES`` values of ``dtype``."""

    def __init__(self, dtype: Any, row_count: int) -> None:
        self.dtype, self.row_count = dtype, row_count
        super().__init__(f"vector({dtype}, {row_count})")


@extending.register_model(VectorType)
class _VectorModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: VectorType) -> None:
        row_type = ir.VectorType(manager.lookup(vector_type.dtype).get_value_type(), LANES)
        llvm_type = ir.ArrayType(row_type, vector_type.row_count)
        super().__init__(manager, vector_type, llvm_type)  # type: ignore[no-untyped-call]


def get_broadcast_type(*operand_types: Any) -> VectorType | None:
    """Return the type that the operands broadcast to, or None unless the vectors among them have one dtype."""
    vectors = [operand for operand in operand_types if isinstance(operand, VectorType)]
    if len({vector.dtype for vector in vectors}) != 1:
        return None
    return VectorType(vectors[0].dtype, max(vector.row_count for vector in vectors))


def broadcast_rows(context: Any, builder: Any, value: Any, value_type: Any, target_type: Any) -> list[Any]:
    """Return the rows of a vector or scalar, repeated to the row count of ``target_type``."""
    if isinstance(value_type, VectorType):
        return [builder.extract_value(value, row % value_type.row_count) for row in range(target_type.row_count)]
    scalar = context.cast(builder, value, value_type, target_type.dtype)
    row = builder.insert_element(ir.VectorType(scalar.type, LANES)(ir.Undefined), scalar, ir.IntType(32)(0))
    return [shuffle_lanes(builder, row, row, [0] * LANES)] * target_type.row_count


def map_rows(emit: Emitter, avx2: Emitter | None = None) -> CodeGenerator:
    """Apply ``emit`` to each row of the broadcast operands, or ``avx2`` instead if the target CPU has AVX2."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        selected = avx2 if avx2 and has_avx2(context) else emit
        common: Any = get_broadcast_type(*signature.args)
        pairs = zip(arguments, signature.args, strict=True)
        operands = [broadcast_rows(context, builder, *pair, common) for pair in pairs]
        results = [selected(builder, common.dtype, *rows) for rows in zip(*operands, strict=True)]
        return cgutils.pack_array(builder, results)

    return generate


def has_avx2(context: Any) -> bool:
    _, cpu_name, features = context.codegen().magic_tuple()
    return "+avx2" in features or cpu_name in ("x86-64-v3", "x86-64-v4")


def shuffle_lanes(builder: Any, first: Any, second: Any, indices: Any) -> Any:
    """Select lanes by ``indices`` from the concatenation of two LLVM vectors."""
    index_type = ir.VectorType(ir.IntType(32), len(indices))
    return builder.shuffle_vector(first, second, ir.Constant(index_type, list(indices)))


def call_llvm(builder: Any, name: str, operands: Any, result_type: Any = None) -> Any:
    """Call an LLVM intrinsic. ``result_type`` defaults to the type of the first operand."""
    function_type = ir.FunctionType(result_type or operands[0].type, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), operands)


def call_in_chunks(builder: Any, name: str, chunk_lanes: int, *rows: Any) -> Any:
    """Call a CPU intrinsic that takes only ``chunk_lanes`` lanes on each chunk, and concatenate the results."""
    ranges = (range(start, start + chunk_lanes) for start in range(0, LANES, chunk_lanes))
    chunks = [call_llvm(builder, name, [shuffle_lanes(builder, row, row, lanes) for row in rows]) for lanes in ranges]
    while len(chunks) > 1:
        chunk_lanes *= 2
        pairs = zip(chunks[::2], chunks[1::2], strict=True)
        chunks = [shuffle_lanes(builder, first, second, range(chunk_lanes)) for first, second in pairs]
    return chunks[0]
