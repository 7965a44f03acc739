"""From one instruction's text to its `Runnable`. Whatever is not modelled becomes one that faults."""

import functools
from collections.abc import Callable

from subtile.emulator.action import Runnable
from subtile.emulator.faults import FaultKind, Unmodelled, Violation
from subtile.emulator.hardware import M0
from subtile.emulator.operation import Trait, Unit
from subtile.emulator.ops import (
    atomics,
    caches,
    control,
    ds,
    dual,
    issue_modes,
    lanes,
    mfma,
    scalar,
    scalar_float,
    scratch,
    smem,
    vector,
    vmem,
    waiting,
    wmma,
)
from subtile.emulator.syntax import Statement
from subtile.emulator.targets import Target
from subtile.emulator.waves import IssueMode, Waves

_BINDERS: dict[str, Callable[[Statement], Runnable]] = {
    **scalar.BINDERS,
    **scalar_float.BINDERS,
    **control.BINDERS,
    **waiting.BINDERS,
    **smem.BINDERS,
    **vector.BINDERS,
    **lanes.BINDERS,
    **mfma.BINDERS,
    **wmma.BINDERS,
    **ds.BINDERS,
    **vmem.BINDERS,
    **atomics.BINDERS,
    **caches.BINDERS,
    **issue_modes.BINDERS,
    **scratch.BINDERS,
}
# On RDNA their lanes are laid out otherwise in a wave of 64, or they do not exist there.
_ONLY_IN_WAVES_OF_32 = ("v_wmma", "v_dual", "v_permlane", "ds_permute", "ds_bpermute", "global_load_tr")


@functools.lru_cache(maxsize=1 << 15)
def decode(text: str, encoding: bytes, target: Target) -> Runnable:
    statement = Statement(text, encoding, target)
    try:
        if "/*" in text:  # LLVM's remark on an operand that the opcode cannot take
            raise Unmodelled("an invalid operand")
        if target.architecture.has_wide_waves and text.startswith(_ONLY_IN_WAVES_OF_32):
            raise Unmodelled(f"{statement.spelling} in a wave of 64 on RDNA")
        bind = dual.bind if text.startswith("v_dual_") else _BINDERS.get(statement.mnemonic)
        if bind is None:
            raise Unmodelled(f"the opcode {statement.spelling}")
        operation = bind(statement)
        if statement.modifiers:
            raise Unmodelled(f"the modifier {next(iter(statement.modifiers))} on {statement.spelling}")
    except Unmodelled as what:
        operation = failing(text, "unmodelled", f"the emulator does not model {what}")
    operation.text, operation.mnemonic = text, statement.spelling
    return operation


def decode_in_mode(text: str, encoding: bytes, target: Target, mode: IssueMode) -> Runnable:
    operation = decode(text, encoding, target)
    if mode.skips and not text.startswith("s_"):
        return Runnable(Unit.CONTROL, text=f"{text} (skipped)")
    if mode.indexed and operation.unit is Unit.VALU:
        destinations = (
            2 if "_co_" in text or text.startswith(("v_mad_u64", "v_mad_i64", "v_div_scale")) else 1
        )
        return decode(issue_modes.indexed(text, mode, destinations), encoding, target)
    if mode.indexed and not operation.traits & Trait.SWITCH and (operation.mfma or M0 in operation.writes):
        return failing(text, "unmodelled", "the emulator does not model this under register indexing")
    return operation


def failing(text: str, kind: FaultKind, cause: str) -> Runnable:
    def fail(waves: Waves) -> None:
        raise Violation(kind, cause)

    return Runnable(Unit.CONTROL, fail, traits=Trait.FAILS, text=text, mnemonic=text.partition(" ")[0])
