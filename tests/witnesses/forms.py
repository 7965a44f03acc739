"""Instruction forms, and for each a deliberately wrong reading with which to try the witnesses.

A form is an opcode, such as `v_perm_b32`, or a family of opcodes with a modifier, such as
`buffer_load + offset`. The wrong reading of an opcode flips bits of its result, inverts it if it is a
branch, and skips it if it has no result. That of a modifier ignores it.
"""

import contextlib
import dataclasses
import functools
import re
from unittest import mock

import numpy as np

from subtile.emulator import Fault, dispatch, program
from subtile.emulator.action import Runnable
from subtile.emulator.hardware import M0, SCC, VGPR
from subtile.emulator.operation import Instruction, Trait, Unit
from subtile.emulator.ops.decode import decode
from subtile.emulator.ops.matrix_batch import MfmaBatch
from tests.witnesses.witness import WrongResult, check

FLIPPED_BITS = 0x00400051

# How to recognise a modifier in LLVM's text, and what the text is without it.
_MODIFIERS = {
    "offset": (r" offset[01]?:\d+", ""),
    "offen": (r" offen", ""),
    "soffset": (r"(?<=\], )(s\d+|m0|[1-9]\d*)(?= offen)", "0"),
    "op_sel": (r" op_sel:\[[01,]*1[01,]*\]", ""),
    "op_sel_hi": (r" op_sel_hi:(?!\[0,0,0\] *(cbsz|blgp|$))\[[01,]*\]", ""),
    "neg": (r"(?<= )-(?=[|vs])| neg_(lo|hi):\S+", ""),
    "abs": (r"\|", ""),
    "clamp": (r" clamp", ""),
    "src_sel": (r"(src\d_sel):(BYTE|WORD)_\d", r"\1:DWORD"),
    "dst_sel": (r"dst_sel:(BYTE|WORD)_\d", "dst_sel:DWORD"),
}
_CACHE_CONTROL = ("buffer_inv", "buffer_wbl2", "buffer_wbinvl1_vol", "buffer_gl0_inv", "buffer_gl1_inv")
_CACHE_CONTROL += ("global_inv",)
_FAMILY = re.compile(r"(buffer|global|ds)_(load|store|read2?|write2?)(?=_|st64)")


@functools.cache
def forms_of(text, target):
    if " :: " in text:
        return {"v_dual"}
    name = re.sub(r"_e(32|64)$", "", text.partition(" ")[0])
    to_lds = " lds" * text.endswith(" lds")
    family = (match[0] if (match := _FAMILY.match(name)) else name) + to_lds
    forms = {f"{family} + {word}" for word, (pattern, _) in _MODIFIERS.items() if re.search(pattern, text)}
    if "f8f6f4" in name:  # these fields choose the formats, so each value is an opcode of its own
        fields = (re.search(rf"{field}:\d", text) for field in ("cbsz", "blgp"))
        return forms | {f"{name} {field[0]}" if field else name for field in fields}
    flavour = f" on {target}" * ("fp8" in name or "bf8" in name)
    if "wmma" in name or (flavour and target.startswith("gfx12")):
        flavour = f" on {target[:5]}"
    return forms | {name + to_lds + flavour + "".join(re.findall(r" (?:cbsz|blgp)(?=:)", text))}


def _flip(waves, registers, bits):
    for register in registers:
        if register >= VGPR:
            row = slice(register - VGPR, register - VGPR + 1)
            waves.write(row, waves.v[row] ^ bits)
        else:
            waves.s[register] = [
                value ^ (bits & 1 if register == SCC else bits) for value in waves.s[register]
            ]
    waves.exec_changed()


def _with_flips(operation, bits):
    actions = (operation.run, operation.run_tainted)
    if operation.mfma:
        batch = MfmaBatch()
        batch.add(Instruction(0, 0, b"", operation))
        actions = (batch.run, batch.run_tainted)
    # SCC is only a by-product unless it is all that is written.
    results = {register for register in operation.writes if register != SCC} or operation.writes
    inputs = (M0,) if operation.traits & Trait.LDS_DMA else () if results else set(operation.data)
    bits = bits & 0x40 if operation.traits & Trait.LDS_DMA else bits

    def wrong(action):
        def run(waves):
            _flip(waves, inputs, bits)
            action(waves)
            _flip(waves, [*inputs, *results], bits)

        return run

    facts = {name: getattr(operation, name) for name in ("reads", "writes", "merges", "traits", "text")}
    return Runnable(operation.unit, *map(wrong, actions), operation.jump, **facts)


def _inverted(operation):
    def jump(waves):
        return [waves.at.branch_target if target is None else None for target in operation.jump(waves)]

    return dataclasses.replace(operation, jump=jump)


@contextlib.contextmanager
def misreading(form, bits=FLIPPED_BITS):
    """Makes the emulator read one form wrongly."""

    def wrong_decode(text, encoding, target):
        operation = decode(text, encoding, target)
        if form not in forms_of(text, target.name):
            return operation
        if " + " in form:
            wrong = decode(re.sub(*_MODIFIERS[form.partition(" + ")[2]], text), encoding, target)
            assert not wrong.traits & Trait.FAILS, "the misreading must fail by its results"
            return wrong
        if operation.branch_offset is not None:
            return _inverted(operation)
        if operation.unit is Unit.CONTROL or form in _CACHE_CONTROL:
            return Runnable(Unit.CONTROL, wait_states=0)
        return _with_flips(operation, bits)

    with fresh_programs(), mock.patch.object(program, "decode", wrong_decode):
        yield


@contextlib.contextmanager
def fresh_programs():
    """Keeps kernels that were decoded under a wrong reading apart from the others."""
    with mock.patch.object(dispatch, "_cached_program", dispatch._cached_program.__wrapped__):
        yield


def fails(witness, check_order=False):
    try:
        with np.errstate(invalid="ignore"):  # a wrong result may be a signalling NaN
            check(witness, check=check_order, preload=False, max_steps=20_000)
    except (Fault, WrongResult):
        return True
    return False


def catches(witness, form):
    """Whether a witness fails when `form` is misread. Only what computes nothing may do so by a check."""
    with misreading(form):
        return fails(witness, check_order=form.startswith(("s_wait", "s_nop", "s_barrier", *_CACHE_CONTROL)))
