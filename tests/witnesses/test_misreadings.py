"""The witnesses can fail: each plausible misreading of a layout or an operand order breaks one."""

import dataclasses
from unittest import mock

import numpy as np
import pytest

from subtile.emulator.ops import addressing, decode, ds, formats, lanes, mfma, mfma_layout
from tests.witnesses.catalogue import WITNESSES
from tests.witnesses.forms import fails, fresh_programs


def fp4_nibbles_swapped(right):
    return lambda form: right(form).view(np.float32).reshape(-1, 2)[:, ::-1].copy().view(np.uint64)[:, 0]


def one_run_of_32_bytes(right):
    return lambda words, shape, form, lanes: right(words, shape, "i8", lanes)


def always_scale_byte_0(right):
    return lambda words, selects, shape: right(words, selects * 0, shape)


def scale_from_the_wrong_lane_group(right):
    return lambda *args: right(*args)[..., ::-1]


def consecutive_rows_in_a_32x32_result(right):
    def wrong(products, shape):
        return products.reshape(*products.shape[:2], 2, 4, 4, 32).transpose(0, 3, 4, 1, 2, 5)

    return wrong


def transposed_result(right):
    return lambda products, shape: right(products.swapaxes(-1, -2), shape)


def agpr_factors_taken_as_vgprs(right):
    return lambda registers, *scale: right(tuple(256 + register % 256 for register in registers), *scale)


def fp8_is_ocp_everywhere(right):
    return lambda name, architecture: right(name, dataclasses.replace(architecture, ocp_fp8=True))


def no_transposition(right):
    return lambda items, item_bits: items


def bytes_transposed_in_pairs(right):
    return lambda items, item_bits: right(items, 16)


def swap_the_other_way(right):
    return lambda first, second, width: right(second, first, width)[::-1]


def bf16_truncates(right):
    return lambda values: values.view(np.uint32) >> 16


def no_range_check(right):
    return lambda addresses, active, dwords=None: right(addresses, None)


# The misreading, what it replaces, and the start of the name of a witness that it breaks.
MISREADINGS = [
    (fp4_nibbles_swapped, mfma_layout, "_pairs", "gfx950_mxfp8-mxfp4"),
    (one_run_of_32_bytes, mfma_layout, "rows_of", "gfx950_mxfp8_"),
    (always_scale_byte_0, mfma_layout, "scale_bytes", "gfx950_mxfp4_"),
    (scale_from_the_wrong_lane_group, mfma_layout, "scale_bytes", "gfx950_mxfp4_"),
    (consecutive_rows_in_a_32x32_result, mfma_layout, "to_registers", "gfx950_bf16_fp32_tn_64x64x64_mi32"),
    (transposed_result, mfma_layout, "to_registers", "gfx942_bf16_fp32_tn"),
    (agpr_factors_taken_as_vgprs, mfma, "Factor", "gfx950_bf16_bf16_tn_256x256x64"),
    (fp8_is_ocp_everywhere, formats, "eight_bit", "gfx942_fp8e4b8"),
    (no_transposition, ds, "transpose", "gfx950_bf16_fp32_nn"),
    (bytes_transposed_in_pairs, ds, "transpose", "gfx950_fp8e4nv_fp32_nn"),
    (swap_the_other_way, lanes, "swap_rows", "gfx950_fp16_fp16"),
    (bf16_truncates, formats, "to_bf16", "gfx950_convert_fp32_bf16"),
    (no_range_check, addressing, "Located", "gfx950_bf16_bf16_tn_32x32x32"),
]


@pytest.mark.parametrize(("misread", "module", "name", "prefix"), MISREADINGS)
def test_a_witness_fails(misread, module, name, prefix):
    witnesses = [witness for witness in WITNESSES if witness.name.startswith(prefix)]
    with (
        mock.patch.object(module, name, misread(getattr(module, name))),
        mock.patch("subtile.emulator.program.decode", decode.decode.__wrapped__),
        fresh_programs(),
    ):
        assert any(fails(witness) for witness in witnesses)
