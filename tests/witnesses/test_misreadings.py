"""The witnesses can fail: each plausible misreading of a layout or an operand order breaks one."""

import contextlib
import dataclasses
import re
from functools import partial
from unittest import mock

import numpy as np
import pytest

from subtile.emulator.ops import issue_modes, matrix_layout, mfma, widths, wmma
from subtile.emulator.ops.decode import decode
from tests.witnesses.catalogue import WITNESSES
from tests.witnesses.forms import decoding, fails, row_of, tampering


def rewritten(pattern, replacement):
    return decoding(lambda text, *rest: decode(re.sub(pattern, replacement, text), *rest))


@contextlib.contextmanager
def replaced(module, name, wrong):
    with (
        mock.patch.object(module, name, wrong(getattr(module, name))),
        mock.patch.object(matrix_layout, "packed", matrix_layout.packed.__wrapped__),
        decoding(),
    ):
        yield


def changed_inputs(mnemonic, registers_of, change):
    """The instruction sees `change` of some of its inputs, which keep their values for later ones."""

    def tamper(wave, operation):
        kept = {register: row_of(wave, register).copy() for register in registers_of(operation)}
        for register, row in kept.items():
            row_of(wave, register)[:] = change(row)
        yield
        for register in kept.keys() - set(operation.writes):
            row_of(wave, register)[:] = kept[register]

    return tampering(lambda text: text.startswith(mnemonic), tamper)


def fp4_nibbles_swapped():
    def narrow_factor(operation):
        return min(operation.mfma.a, operation.mfma.b, key=len)

    return changed_inputs(
        "v_mfma", narrow_factor, lambda row: row >> 4 & 0x0F0F0F0F | (row & 0x0F0F0F0F) << 4
    )


def one_run_of_32_bytes():
    return replaced(matrix_layout, "runs_in_a_lane", lambda right: lambda *_: 1)


def always_scale_byte_0():
    return rewritten(r"(v_mfma_scale.*?)( op_sel\S+)+", r"\1")


def scale_from_the_wrong_lane_group():
    def scales(operation):
        return operation.slots[2].registers + operation.slots[3].registers

    return changed_inputs("v_mfma_scale", scales, lambda row: np.roll(row, 32))


def consecutive_rows_in_a_32x32_result():
    def wrong(right):
        return lambda layout, *place: right(layout._replace(result_run=16), *place)

    return replaced(matrix_layout, "row_start", wrong)


def transposed_result():
    return rewritten(r"(v_mfma\S+ \S+) (\S+) (\S+)", r"\1 \3 \2")


def agpr_factors_taken_as_vgprs():
    return rewritten(r"(v_mfma\S+ \S+) [av](\S+) [av](\S+)", r"\1 v\2 v\3")


def fp8_is_ocp_everywhere():
    def wrong(right):
        return lambda name, architecture: right(name, dataclasses.replace(architecture, ocp_fp8=True))

    return replaced(mfma, "minifloat", wrong)


def no_transposition():
    return rewritten("_tr_b16", "")


def bytes_transposed_in_pairs():
    return rewritten("_tr_b8", "_tr_b16")


def swap_the_other_way():
    return rewritten(r"(_swap_b32\S*) (\w+), (\w+)", r"\1 \3, \2")


def bf16_truncates():
    return changed_inputs("v_cvt_pk_bf16", lambda operation: operation.reads, lambda row: row & 0xFFFF0000)


def no_range_check():
    def tamper(wave, operation):
        size = operation.slots[2].registers[2]
        kept, wave.scalars[size] = wave.scalars[size], 0xFFFFFFFF
        yield
        wave.scalars[size] = kept

    return tampering(lambda text: text.startswith("buffer_load"), tamper)


def no_msbs_for(place):
    def wrong(right):
        return lambda text, offsets: right(text, (*offsets[:place], 0, *offsets[place + 1 :]))

    return replaced(issue_modes, "moved", wrong)


def rows_in_the_order_of_lanes(bits):
    return replaced(widths, "_BLOCKS", lambda right: right | {bits: (right[bits][0], range(32))})


def scaled_bytes_in_runs_of_8():
    return replaced(wmma, "_RUN_LENGTHS", lambda right: right | {"e4m3": 8})


def changed_descriptor(word, change):
    """A tensor instruction sees `change` of one word of its second group."""

    def tamper(wave, operation):
        register = operation.slots[1].registers[word]
        kept, wave.scalars[register] = wave.scalars[register], change(int(wave.scalars[register]))
        yield
        wave.scalars[register] = kept

    return tampering(lambda text: text.startswith("tensor_load"), tamper)


# The misreading, and the start of the name of a witness that it breaks.
MISREADINGS = [
    (fp4_nibbles_swapped, "gfx950_mxfp8-mxfp4"),
    (one_run_of_32_bytes, "gfx950_mxfp8_"),
    (always_scale_byte_0, "gfx950_mxfp4_"),
    (scale_from_the_wrong_lane_group, "gfx950_mxfp4_"),
    (consecutive_rows_in_a_32x32_result, "gfx950_bf16_fp32_tn_64x64x64_mi32"),
    (transposed_result, "gfx942_bf16_fp32_tn"),
    (agpr_factors_taken_as_vgprs, "gfx950_bf16_bf16_tn_256x256x64"),
    (fp8_is_ocp_everywhere, "gfx942_fp8e4b8"),
    (no_transposition, "gfx950_bf16_fp32_nn"),
    (bytes_transposed_in_pairs, "gfx950_fp8e4nv_fp32_nn"),
    (swap_the_other_way, "gfx950_fp16_fp16"),
    (bf16_truncates, "gfx950_convert_fp32_bf16"),
    (no_range_check, "gfx950_bf16_bf16_tn_32x32x32"),
    *((partial(no_msbs_for, place), "gfx1250_bf16_bf16_tn_256") for place in range(4)),
    (partial(rows_in_the_order_of_lanes, 8), "gfx1250_i8_i32_nt"),
    (partial(rows_in_the_order_of_lanes, 4), "gfx1250_mxfp4_fp32_nt"),
    (scaled_bytes_in_runs_of_8, "gfx1250_mxfp8-mxfp4"),
    (partial(rewritten, "ROW1", "ROW0"), "gfx1250_mxfp4_fp32_tn"),
    (partial(rewritten, "FMT_E4M3", "FMT_E5M3"), "gfx1250_fp4_32x16_block16"),
    (
        partial(changed_descriptor, 0, lambda flags: flags - (1 << 25)),
        "gfx1250_tensor_tile",
    ),  # as in its pseudocode
    (partial(changed_descriptor, 1, lambda extent: extent | 1 << 30), "gfx1250_tensor_tile"),
]


@pytest.mark.parametrize(("misread", "prefix"), MISREADINGS)
def test_a_witness_fails(misread, prefix):
    witnesses = [witness for witness in WITNESSES if witness.name.startswith(prefix)]
    with misread():
        assert any(fails(witness) for witness in witnesses)


def test_stopping_and_decoding_afresh_break_nothing():
    with rewritten("$^", ""), changed_inputs("v_mfma", lambda operation: operation.mfma.a, lambda row: row):
        assert not fails(WITNESSES[0])
