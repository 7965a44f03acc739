"""From one instruction's text to its `Operation`. Whatever is not modelled becomes one that faults."""

import functools
import struct
from collections.abc import Callable

from subtile.emulator.faults import Unmodelled
from subtile.emulator.hardware import M0
from subtile.emulator.operation import Operation, Trait, Unit
from subtile.emulator.ops import (
    caches,
    control,
    convert,
    copies,
    ds,
    issue_modes,
    lanes,
    mfma,
    packed,
    scalar,
    smem,
    vector,
    vmem,
    waiting,
    wmma,
)
from subtile.emulator.ops.issue_modes import IssueMode
from subtile.emulator.records import build
from subtile.emulator.syntax import Statement
from subtile.emulator.targets import Architecture

# On RDNA their lanes are laid out otherwise in a wave of 64, or they do not exist there.
_ONLY_IN_WAVES_OF_32 = ("v_wmma", "v_dual", "v_permlane", "ds_permute", "ds_bpermute", "global_load_tr")


@functools.cache
def _binders() -> dict[str, Callable[[Statement], Operation]]:
    return {
        **scalar.binders(),
        **vector.binders(),
        **packed.BINDERS,
        **smem.binders(),
        **vmem.binders(),
        **control.BINDERS,
        **waiting.BINDERS,
        **convert.BINDERS,
        **lanes.BINDERS,
        **mfma.BINDERS,
        **wmma.BINDERS,
        **copies.BINDERS,
        **ds.BINDERS,
        **caches.BINDERS,
        **issue_modes.BINDERS,
        "s_trap": lambda statement: refused(statement, "the kernel traps, which ends a program on a GPU"),
    }


def decode(text: str, encoding: bytes, architecture: Architecture) -> Operation:
    statement = Statement(text, encoding, architecture)
    try:
        if "/*" in text:  # LLVM's remark on an operand that the opcode cannot take
            raise Unmodelled("an invalid operand")
        if architecture.has_wide_waves and text.startswith(_ONLY_IN_WAVES_OF_32):
            raise Unmodelled(f"{statement.spelling} in a wave of 64 on RDNA")
        bind = _binders().get(statement.mnemonic) or (packed.dual if text.startswith("v_dual_") else None)
        if bind is None:
            raise Unmodelled(f"the opcode {statement.spelling}")
        operation = bind(statement)
        if statement.modifiers:
            raise Unmodelled(f"the modifier {next(iter(statement.modifiers))} on {statement.spelling}")
    except Unmodelled as what:
        return refused(statement, f"the emulator does not model {what}")
    except (LookupError, ValueError, OverflowError, struct.error):  # LLVM prints more than compilers emit
        return refused(statement, f"the emulator does not model these operands of {statement.spelling}")
    return operation


@functools.lru_cache(maxsize=1 << 14)
def in_mode(operation: Operation, encoding: bytes, architecture: Architecture, bits: int) -> Operation:
    text, mode = operation.text, IssueMode.of(bits)
    if architecture.is_cdna5:
        moved = issue_modes.moved(text, mode.offsets)
        return operation if moved == text else decode(moved, encoding, architecture)
    if mode.skips and not text.startswith(("s_", ".", "(")):
        skipped = build(Statement(f"{text} (skipped)", encoding, architecture), Unit.CONTROL, "nothing")
        skipped.mnemonic = ""
        return skipped
    if mode.indexed and operation.unit is Unit.VALU:
        return decode(issue_modes.moved(text, mode.offsets), encoding, architecture)
    if mode.indexed and not operation.traits & Trait.SWITCH and (operation.mfma or M0 in operation.writes):
        cause = "the emulator does not model this under register indexing"
        return refused(Statement(text, encoding, architecture), cause)
    return operation


def refused(statement: Statement, cause: str, is_out_of_bounds: bool = False) -> Operation:
    operation = build(statement, Unit.CONTROL, "refuse", (), (is_out_of_bounds,), Trait.FAILS)
    operation.refusal = cause
    return operation
