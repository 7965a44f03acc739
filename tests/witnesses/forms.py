"""Instruction forms, and for each a deliberately wrong reading with which to try the witnesses.

A form is an opcode, such as `v_perm_b32`, or a family of opcodes with a modifier, such as
`buffer_load + offset`. The wrong reading of an opcode flips bits of its result, inverts it if it is a
branch, and skips it if it has no result. That of a modifier ignores it.
"""

import contextlib
import functools
import re
from unittest import mock

import numpy as np

from subtile.emulator import Fault, dispatch, instructions, launch, program
from subtile.emulator.hardware import AGPR, EXEC, M0, SCC, VGPR
from subtile.emulator.operation import Trait, Unit
from subtile.emulator.ops.decode import decode
from subtile.emulator.records import build
from subtile.emulator.syntax import Statement
from tests.witnesses import witness as witnesses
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
_CACHE_CONTROL += ("global_inv", "global_wb")
_FAMILY = re.compile(r"(buffer|global|ds)_(load|store|read2?|write2?)(?=_|st64)")


@functools.cache
def forms_of(text, target):
    if " :: " in text:
        return {"v_dual"}
    name = re.sub(r"_e(32|64)$", "", text.partition(" ")[0])
    to_lds = " lds" * text.endswith(" lds")
    family = (match[0] if (match := _FAMILY.match(name)) else name) + to_lds
    forms = {f"{family} + {word}" for word, (pattern, _) in _MODIFIERS.items() if re.search(pattern, text)}
    if "wmma" in name and (choices := re.findall(r" matrix_\w+:\w+", text)):  # formats, and lanes of scales
        return forms | {name + choice for choice in choices}
    if "f8f6f4" in name:  # these fields choose the formats, so each value is an opcode of its own
        fields = (re.search(rf"{field}:\d", text) for field in ("cbsz", "blgp"))
        return forms | {f"{name} {field[0]}" if field else name for field in fields}
    flavour = f" on {target}" * ("fp8" in name or "bf8" in name)
    if "wmma" in name or (flavour and target.startswith("gfx12")):
        flavour = f" on {target[:5]}"
    return forms | {name + to_lds + flavour + "".join(re.findall(r" (?:cbsz|blgp)(?=:)", text))}


def row_of(wave, register):
    return wave.agprs[register - AGPR] if register >= AGPR else wave.vgprs[register - VGPR]


@contextlib.contextmanager
def tampering(selects, tamper):
    """Stop at each selected instruction. `tamper` is a generator of the stopped wave and the instruction's
    operation, which changes registers before its `yield` and after it."""

    def tampered_launch(code, kernel, *args, **options):
        chosen = {each.address: each for each in instructions(code, kernel) if selects(each.text)}
        under_way = []

        def stop(wave):
            if under_way:
                next(under_way.pop(), None)
            if wave.instruction.address in chosen:
                under_way.append(tamper(wave, wave.instruction.operation))
                next(under_way[0])

        addresses = [address + size for address, each in chosen.items() for size in (0, each.size)]
        return launch(code, kernel, *args, **options, breakpoints=dict.fromkeys(addresses, stop))

    with mock.patch.object(witnesses, "launch", tampered_launch):
        yield


@contextlib.contextmanager
def decoding(wrong_decode=decode):
    """Decode afresh, and keep what was decoded under a wrong reading apart from the rest."""
    with (
        mock.patch.object(dispatch, "_program", program.Program),
        mock.patch.object(program, "_decoder", program.Decoder),
        mock.patch.object(program, "decode", wrong_decode),
    ):
        yield


def _flip(wave, registers, bits):
    lanes = np.unpackbits(wave.scalars[EXEC : EXEC + 2].view(np.uint8), bitorder="little")[
        : wave.vgprs.shape[1]
    ]
    for register in registers:
        if register >= VGPR:
            row_of(wave, register)[lanes == 1] ^= bits
        else:
            wave.scalars[register] ^= bits & 1 if register == SCC else bits


def _with_flips(bits, wave, operation):
    # SCC is only a by-product unless it is all that is written.
    results = set(operation.writes) - {SCC} or operation.writes
    inputs = (M0,) if operation.traits & Trait.LDS_DMA else () if results else set(operation.data)
    if operation.traits & Trait.COPY:  # its address in LDS
        inputs = operation.reads[1:2] if operation.mnemonic.startswith("tensor") else operation.reads[-1:]
    bits = bits & 0x40 if operation.traits & Trait.LDS_DMA else bits
    _flip(wave, inputs, bits)
    yield
    _flip(wave, [*inputs, *results], bits)


_OPPOSITES = {"scc0": "scc1", "vccz": "vccnz", "execz": "execnz"}
_OPPOSITES |= {value: key for key, value in _OPPOSITES.items()}


@contextlib.contextmanager
def misreading(form, target, bits=FLIPPED_BITS):
    """Make the emulator read one form wrongly."""
    rewritten = set()

    def wrong_decode(text, encoding, architecture):
        operation = decode(text, encoding, architecture)
        if form not in forms_of(text, target):
            return operation
        if " + " in form:
            wrong = decode(re.sub(*_MODIFIERS[form.partition(" + ")[2]], text), encoding, architecture)
            if wrong.traits & Trait.FAILS:  # a misreading counts only if it fails by its results
                return operation
        elif text.startswith("s_cbranch_"):
            wrong = decode(
                f"s_cbranch_{_OPPOSITES[form.removeprefix('s_cbranch_')]} 0", encoding, architecture
            )
        elif operation.unit is Unit.CONTROL or form in ("v_nop", *_CACHE_CONTROL):
            wrong = build(Statement(text, encoding, architecture), Unit.CONTROL, "nothing")
            wrong.wait_states = 0
        else:
            return operation
        rewritten.add(wrong.text)
        return wrong

    def is_flipped(text):
        return form in forms_of(text, target) and text not in rewritten

    with decoding(wrong_decode), tampering(is_flipped, functools.partial(_with_flips, bits)):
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
    with misreading(form, witness.target):
        return fails(
            witness, check_order=form.startswith(("s_wait", "s_nop", "v_nop", "s_barrier", *_CACHE_CONTROL))
        )
