"""Vector loads and stores, for use inside kernels only.

``index`` is an integer or a tuple; omitted trailing indices are 0. Memory is accessed contiguously from
``array[index]``, unaligned and without bounds checks.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from tourwatch_models.jit.codegen import LANES, VectorType, call_llvm, intrinsic, shuffle_lanes

BLOCK_SIZE = 8  # rows and columns of ``transpose_block``

_PREFETCH_OPTIONS = (0, 3, 1)  # LLVM's codes for: read access, keep in every cache level, data cache


def _get_row_pointers(context: Any, builder: Any, signature: Any, arguments: Any, vector_type: VectorType) -> list[Any]:
    """Return a pointer for each row of a vector at ``array[index]``, which are the call's first two arguments."""
    array_type, index_type = signature.args[:2]
    is_tuple = isinstance(index_type, types.BaseTuple)
    parts = zip(cgutils.unpack_tuple(builder, arguments[1]), index_type, strict=True) if is_tuple else None
    index = [context.cast(builder, *part, types.intp) for part in parts or [(arguments[1], index_type)]]
    index += [cgutils.intp_t(0)] * (array_type.ndim - len(index))
    array = context.make_array(array_type)(context, builder, arguments[0])
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, index)
    pointer = builder.bitcast(pointer, context.get_value_type(vector_type).element.as_pointer())
    return [builder.gep(pointer, [cgutils.intp_t(row)]) for row in range(vector_type.row_count)]


def _count_remaining_axes(array_type: Any, index_type: Any) -> int:
    return int(array_type.ndim - getattr(index_type, "count", 1))


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Load 32 values; or 3 x 32, if ``array[index]`` has two axes."""
    result_type = VectorType(array.dtype, 3 if _count_remaining_axes(array, index) == 2 else 1)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointers = _get_row_pointers(context, builder, signature, arguments, result_type)
        return cgutils.pack_array(builder, [builder.load(pointer, align=1) for pointer in pointers])

    return result_type(array, index), generate


@intrinsic
def load_as(_: Any, array: Any, index: Any, dtype: Any) -> Any:
    """Load bytes, reinterpreted as 32 little-endian values of ``dtype``."""
    result_type = VectorType(dtype.instance_type, 1)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (pointer,) = _get_row_pointers(context, builder, signature, arguments, result_type)
        return cgutils.pack_array(builder, [builder.load(pointer, align=1)])

    return result_type(array, index, dtype), generate


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Store every row of ``vector``, which must have the dtype of ``array``."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        for row, pointer in enumerate(_get_row_pointers(context, builder, signature, arguments, vector)):
            builder.store(builder.extract_value(arguments[2], row), pointer, align=1)

    return (types.void(array, index, vector), generate) if vector.dtype == array.dtype else None


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Prefetch the three rows of a later ``load``, for access patterns that the CPU cannot predict."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        for pointer in _get_row_pointers(context, builder, signature, arguments, VectorType(array.dtype, 3)):
            operands = [builder.bitcast(pointer, cgutils.voidptr_t), *map(cgutils.int32_t, _PREFETCH_OPTIONS)]
            call_llvm(builder, "llvm.prefetch.p0", operands, ir.VoidType())

    return types.void(array, index), generate


@intrinsic
def load_pixels(_: Any, image: Any, index: Any) -> Any:
    """Load 32 uint8 pixels: deinterleaved into three rows if ``image[index]`` has a channel axis, else as one row."""
    row_count = 3 if _count_remaining_axes(image, index) else 1
    result_type = VectorType(image.dtype, row_count)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _get_row_pointers(context, builder, signature, arguments, result_type)[0]
        byte_count = row_count * LANES
        pointer = builder.bitcast(pointer, ir.VectorType(ir.IntType(8), byte_count).as_pointer())
        pixels = builder.load(pointer, align=1)
        rows = [shuffle_lanes(builder, pixels, pixels, range(row, byte_count, row_count)) for row in range(row_count)]
        return cgutils.pack_array(builder, rows)

    return result_type(image, index), generate


@intrinsic
def store_pixels(_: Any, image: Any, index: Any, blue: Any, green: Any, red: Any) -> Any:
    """Interleave three one-row vectors, and store them as 32 BGR pixels."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        rows = [builder.extract_value(argument, 0) for argument in arguments[2:]]
        blue_green = shuffle_lanes(builder, rows[0], rows[1], range(2 * LANES))
        red_twice = shuffle_lanes(builder, rows[2], rows[2], range(2 * LANES))
        indices = [row * LANES + lane for lane in range(LANES) for row in range(3)]
        pixels = shuffle_lanes(builder, blue_green, red_twice, indices)
        pointer = _get_row_pointers(context, builder, signature, arguments, blue)[0]
        builder.store(pixels, builder.bitcast(pointer, pixels.type.as_pointer()), align=1)

    return types.void(image, index, blue, green, red), generate


@intrinsic
def transpose_block(_: Any, source: Any, target: Any, y: Any, x: Any) -> Any:
    """Write the transpose of the 8 x 8 block at ``source[y, x]`` to ``target[x, y]``."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def get_pointers(array_type: Any, value: Any, row: Any, column: Any) -> list[Any]:
            array = context.make_array(array_type)(context, builder, value)
            indices = ([builder.add(row, cgutils.intp_t(offset)), column] for offset in range(BLOCK_SIZE))
            pointer_type = ir.VectorType(context.get_value_type(array_type.dtype), BLOCK_SIZE).as_pointer()
            pointers = (cgutils.get_item_pointer(context, builder, array_type, array, index) for index in indices)
            return [builder.bitcast(pointer, pointer_type) for pointer in pointers]

        source_value, target_value, top, left = arguments
        rows = [builder.load(pointer, align=1) for pointer in get_pointers(source, source_value, top, left)]
        half = BLOCK_SIZE // 2
        orders = [[lane // 2 + start + lane % 2 * BLOCK_SIZE for lane in range(BLOCK_SIZE)] for start in (0, half)]
        for _ in range(3):  # each perfect shuffle swaps one bit of the row index with one bit of the column index
            rows = [shuffle_lanes(builder, rows[i], rows[i + half], order) for i in range(half) for order in orders]
        for row, pointer in zip(rows, get_pointers(target, target_value, left, top), strict=True):
            builder.store(row, pointer, align=1)

    return types.void(source, target, types.intp, types.intp), generate
