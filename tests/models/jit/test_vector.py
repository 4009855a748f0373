"""The SIMD operations against NumPy: for the host CPU, and in a subprocess for the architecture's baseline."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numba.core.registry import cpu_target

from tourwatch_models.jit import vector
from tourwatch_models.jit.codegen import has_avx2
from tourwatch_models.jit.decorators import jit_no_alloc
from tourwatch_models.jit.vector import LANES
from tourwatch_models.jit.vector_memory import (
    load,
    load_as,
    load_pixels,
    prefetch,
    store,
    store_pixels,
    transpose_block,
)

VALUE_COUNT = 64 * LANES
INTEGER_DTYPES = [np.uint8, np.int16, np.uint16, np.int32]


def make_operands(dtype):
    """Return two arrays over the whole range of ``dtype``, which start with all pairs of the boundary values."""
    random = np.random.default_rng(0)
    if dtype is np.float32:
        operands, boundaries = random.uniform(-300, 300, (2, VALUE_COUNT)).astype(dtype), [-1, 0.5, 1]
    else:
        limits = np.iinfo(dtype)
        operands = random.integers(limits.min, limits.max, (2, VALUE_COUNT), dtype, endpoint=True)
        boundaries = [limits.min, 0, 1, limits.max - 1, limits.max]
    operands[:, : len(boundaries) ** 2] = np.reshape(np.meshgrid(boundaries, boundaries), (2, -1))
    return operands


def run_kernel(kernel, inputs, output_count, dtype):
    output = np.zeros((output_count, VALUE_COUNT), dtype)
    kernel(*inputs, output)
    return output


@jit_no_alloc
def compute_arithmetic(left, right, output, comparisons):
    for x in range(0, len(left), LANES):
        a, b = load(left, x), load(right, x)
        basic = (a + b, a - b, a * b, 100 - a, a * 3, vector.minimum(a, b), vector.maximum(a, b))
        derived = (vector.clamp(a, 10, 100), vector.absolute_difference(a, b), vector.where(a < b, a, 7))
        for row, result in enumerate(basic + derived):
            store(output, (row, x), result)
        for row, mask in enumerate((a < b, a <= b, a > b, a >= b, (a > 50) & (b > 50))):
            comparisons[row, x // LANES] = vector.mask_to_bits(mask)


@pytest.mark.parametrize("dtype", [*INTEGER_DTYPES, np.float32])
def test_arithmetic_and_comparisons_match_numpy(dtype):
    a, b = make_operands(dtype)
    output, comparisons = np.zeros((10, VALUE_COUNT), dtype), np.zeros((5, VALUE_COUNT // LANES), np.uint32)
    compute_arithmetic(a, b, output, comparisons)
    expected = [a + b, a - b, a * b, 100 - a, a * 3, np.minimum(a, b), np.maximum(a, b)]
    expected += [a.clip(10, 100), np.where(a > b, a - b, b - a), np.where(a < b, a, 7)]
    np.testing.assert_array_equal(output, expected)
    masks = np.unpackbits(comparisons.view(np.uint8), axis=1, bitorder="little")
    np.testing.assert_array_equal(masks, [a < b, a <= b, a > b, a >= b, (a > 50) & (b > 50)])


@jit_no_alloc
def compute_integer_operations(left, right, output):
    for x in range(0, len(left), LANES):
        a, b = load(left, x), load(right, x)
        basic = a & b, a | b, a ^ b, a << 3, a >> 3, a / 7
        saturated = vector.saturating_add(a, b), vector.saturating_subtract(a, b)
        for row, result in enumerate(basic + saturated):
            store(output, (row, x), result)


@pytest.mark.parametrize("dtype", INTEGER_DTYPES)
def test_integer_operations_match_numpy(dtype):
    a, b = make_operands(dtype)
    wide, limits = a.astype(np.int64), np.iinfo(dtype)
    expected = [a & b, a | b, a ^ b, a << 3, a >> 3, np.trunc(a / 7)]
    expected += [(wide + b).clip(limits.min, limits.max), (wide - b).clip(limits.min, limits.max)]
    np.testing.assert_array_equal(run_kernel(compute_integer_operations, (a, b), 8, dtype), expected)


@jit_no_alloc
def compute_high_products(left, right, output):
    for x in range(0, len(left), LANES):
        store(output, (0, x), vector.multiply_high(load(left, x), load(right, x)))
        store(output, (1, x), vector.multiply_high(load(left, x), 12345))


@pytest.mark.parametrize("dtype", [np.int16, np.uint16])
def test_multiply_high_matches_numpy(dtype):
    a, b = make_operands(dtype)
    expected = [a.astype(np.int64) * b >> 16, a.astype(np.int64) * 12345 >> 16]
    np.testing.assert_array_equal(run_kernel(compute_high_products, (a, b), 2, dtype), expected)


@jit_no_alloc
def compute_byte_operations(left, right, output):
    for x in range(0, len(left), LANES):
        a = load(left, x)
        store(output, (0, x), vector.average(a, load(right, x)))
        store(output, (1, x), vector.duplicate_even_lanes(a))
        store(output, (2, x), vector.duplicate_odd_lanes(a))
        store(output, (3, x), vector.select_even_pixels(a))


def test_average_and_shuffles_match_numpy():
    a, b = make_operands(np.uint8)
    means, even, odd, pixels = run_kernel(compute_byte_operations, (a, b), 4, np.uint8)
    np.testing.assert_array_equal([means, even, odd], [(a + 1.0 + b) // 2, a[::2].repeat(2), a[1::2].repeat(2)])
    expected_pixels = a.reshape(-1, LANES)[:, :30].reshape(-1, 10, 3)[:, ::2]
    np.testing.assert_array_equal(pixels.reshape(-1, LANES)[:, :15].reshape(-1, 5, 3), expected_pixels)


@jit_no_alloc
def compute_float_operations(left, right, output):
    for x in range(0, len(left), LANES):
        a, b = load(left, x), load(right, x)
        store(output, (0, x), a / b)
        store(output, (1, x), vector.absolute(a))
        store(output, (2, x), vector.approx_reciprocal(b))
        store(output, (3, x), vector.approx_sqrt(vector.absolute(a)))
        store(output, (4, x), vector.approx_reciprocal_sqrt(vector.absolute(b)))
        store(output, (5, x), a * a + vector.absolute(b))


def test_float_operations_match_numpy_within_documented_error():
    a, b = make_operands(np.float32)
    a[-1] = 0
    output = run_kernel(compute_float_operations, (a, b), 6, np.float32)
    np.testing.assert_array_equal(output[:2], [a / b, np.abs(a)])
    tolerance = 1.5 * 2**-12 if has_avx2(cpu_target.target_context) else 1e-6
    np.testing.assert_allclose(
        output[2:], [1 / b, np.sqrt(np.abs(a)), np.abs(b) ** -0.5, a * a + np.abs(b)], rtol=tolerance
    )


@jit_no_alloc
def convert_array(source, output):
    for x in range(0, len(source), LANES):
        store(output, x, vector.convert(load(source, x), np.int32))


@jit_no_alloc
def convert_from_integers(source, floats, low_bytes):
    for x in range(0, len(source), LANES):
        values = load(source, x)
        store(floats, (0, x), vector.convert(values, np.float32))
        store(floats, (1, x), vector.to_float32(values))
        store(floats, (2, x), vector.convert(2.5, np.float32))
        store(low_bytes, x, vector.convert(values, np.uint8))


@pytest.mark.parametrize("dtype", [np.uint16, np.int16, np.float32])
def test_convert_to_int32_matches_astype(dtype):
    source, output = make_operands(dtype)[0], np.zeros(VALUE_COUNT, np.int32)
    convert_array(source, output)
    np.testing.assert_array_equal(output, source.astype(np.int32))


@pytest.mark.parametrize("dtype", [np.uint16, np.int16])
def test_convert_to_float_and_uint8_matches_astype(dtype):
    source = make_operands(dtype)[0]
    floats, low_bytes = np.zeros((3, VALUE_COUNT), np.float32), np.zeros(VALUE_COUNT, np.uint8)
    convert_from_integers(source, floats, low_bytes)
    np.testing.assert_array_equal(floats, [source, source, np.full(VALUE_COUNT, 2.5)])
    np.testing.assert_array_equal(low_bytes, source.astype(np.uint8))


@jit_no_alloc
def inspect_bits(word, lanes):
    store(lanes, 0, vector.where(vector.bits_to_mask(word), 1, vector.convert(0, np.uint8)))
    return vector.popcount(word), vector.count_trailing_zeros(word)


@pytest.mark.parametrize("word", [1, 0x80000000, 0xFFFFFFFF, 0x12345678])
def test_bit_operations_match_python_integers(word):
    lanes, expected = np.zeros(LANES, np.uint8), [word >> lane & 1 for lane in range(LANES)]
    assert inspect_bits(np.uint32(word), lanes) == (word.bit_count(), expected.index(1))
    assert lanes.tolist() == expected


@jit_no_alloc
def process_channels(bgr, grey, planar, output):
    """Write ``bgr + grey`` with reversed channels to ``planar[1]``, and interleaved to ``output`` from pixel 1."""
    blue, green, red = vector.split_channels(load_pixels(bgr, 1) + load_pixels(grey, 2))
    store(planar, 1, vector.stack_channels(red, green, blue))
    prefetch(planar, 1)
    first, second, third = vector.split_channels(load(planar, 1))
    store_pixels(output, 1, first, second, third)


def test_pixel_loads_and_stores_deinterleave_and_broadcast():
    a, b = make_operands(np.uint8)
    bgr, grey = a[-3 * (LANES + 2) :].reshape(-1, 3), b[-(LANES + 2) :]
    planar, output = np.zeros((3, 3, LANES), np.uint8), np.zeros_like(bgr)
    process_channels(bgr, grey, planar, output)
    expected = (bgr[1:-1] + grey[2:, None])[:, ::-1]
    np.testing.assert_array_equal(planar, np.pad(expected.T[None], ((1, 1), (0, 0), (0, 0))))
    np.testing.assert_array_equal(output, np.pad(expected, ((1, 1), (0, 0))))


@jit_no_alloc
def reinterpret_and_transpose(source, words, transposed):
    store(words, 0, load_as(source, (1, 3), np.uint16))
    transpose_block(source, transposed, 2, 5)


def test_load_as_and_transpose_block_match_numpy():
    source = make_operands(np.uint8)[0].reshape(16, -1)
    words, transposed = np.zeros(LANES, np.uint16), np.zeros((16, 16), np.uint8)
    reinterpret_and_transpose(source, words, transposed)
    np.testing.assert_array_equal(words, source[1, 3 : 3 + 2 * LANES].view("<u2"))
    np.testing.assert_array_equal(transposed, np.pad(source[2:10, 5:13].T, ((5, 3), (2, 6))))


def test_all_operations_pass_without_avx2():
    if os.environ.get("NUMBA_CPU_NAME") == "generic":  # the subprocess
        assert not has_avx2(cpu_target.target_context)
        return
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    command = [sys.executable, "-m", "pytest", "-q", "--noconftest", "-p", "no:cacheprovider", __file__]
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
