import ml_dtypes
import numpy as np
import pytest

import subtile
from subtile.runtime.mx import pack_bits

# The exponent of the largest normal number, and that number, from the OCP MX specification.
FORMATS = {"mxfp8": (8, 448), "mxbf8": (15, 57344), "mxfp6": (2, 7.5), "mxbf6": (4, 28), "mxfp4": (2, 6)}


def block(*values):
    return np.array([[*values] + [0] * (32 - len(values))], np.float32)


@pytest.mark.parametrize("element", FORMATS)
def test_scales_follow_the_ocp_rule_and_elements_are_nearest(element):
    emax, largest = FORMATS[element]
    rng = np.random.default_rng(0)
    values = (rng.standard_normal((6, 64)) * 10.0 ** rng.integers(-20, 20, (6, 1))).astype(np.float32)
    elements, scales = subtile.quantize_mx(values, element)
    peaks = np.abs(values.astype(float)).reshape(6, 2, 32).max(axis=2)
    assert np.array_equal(scales.astype(float), 2.0 ** (np.floor(np.log2(peaks)) - emax))

    codes = np.arange(2 ** int(element[-1]), dtype=np.uint8).view(elements.dtype).astype(float)
    grid = codes[np.abs(codes) <= largest]
    scaled = values / scales.astype(float).repeat(32, axis=1)
    nearest = np.abs(scaled[..., np.newaxis] - grid).min(axis=-1)
    assert np.array_equal(np.abs(elements.astype(float) - scaled), nearest)


def test_ties_go_to_even_and_large_values_saturate():
    elements, scales = subtile.quantize_mx(block(7.9, -7, 5, 2.5, 0.25, 0.75), "mxfp4")
    assert scales.astype(float).tolist() == [[1]]
    assert elements[0, :6].astype(float).tolist() == [6, -6, 4, 2, 0, 1]


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_block_that_is_not_finite_becomes_nan_and_its_neighbour_does_not(value):
    values = np.hstack([block(1, value), block(3)])
    restored = subtile.dequantize_mx(*subtile.quantize_mx(values, "mxfp6"))
    assert np.isnan(restored[0, :32]).all()
    assert np.array_equal(restored[:, 32:], block(3))


@pytest.mark.parametrize("value", [0, 2.0**-130, 2.0**127])
def test_extremes_survive(value):
    assert np.array_equal(subtile.dequantize_mx(*subtile.quantize_mx(block(value), "mxfp8")), block(value))


def test_b_is_quantized_down_its_columns():
    values = np.random.default_rng(1).standard_normal((2, 64, 5)).astype(ml_dtypes.bfloat16)
    elements, scales = subtile.quantize_mx(values, "mxfp4", axis=-2)
    assert (elements.shape, scales.shape) == ((2, 64, 5), (2, 2, 5))
    by_rows = subtile.dequantize_mx(*subtile.quantize_mx(values.swapaxes(1, 2), "mxfp4"))
    assert np.array_equal(subtile.dequantize_mx(elements, scales, axis=-2), by_rows.swapaxes(1, 2))


@pytest.mark.parametrize(
    ("values", "element", "message"),
    [
        (np.ones(33), "mxfp4", "not a multiple of 32"),
        (np.ones(32), "fp8", "not an MX type"),
        (np.ones(32, complex), "mxfp4", "real numbers"),
        ("text", "mxfp4", "real numbers"),
        (1.0, "mxfp4", "axis"),
    ],
)
def test_bad_input_is_explained(values, element, message):
    with pytest.raises(subtile.SubtileError, match=message):
        subtile.quantize_mx(values, element)


@pytest.mark.parametrize("bits", [4, 6, 8])
def test_packing_is_a_little_endian_bit_stream(bits):
    codes = np.random.default_rng(2).integers(0, 1 << bits, (3, 32), np.uint8)
    for row, packed in zip(codes.tolist(), pack_bits(codes, bits), strict=True):
        assert int.from_bytes(packed.tobytes(), "little") == sum(c << bits * i for i, c in enumerate(row))
