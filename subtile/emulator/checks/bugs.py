"""Instructions that a hardware bug makes unreliable on some targets, wherever they stand.

Each row is a subtarget feature of LLVM 22, whose code generator avoids the instruction.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from subtile.emulator.code_object import LoadedKernel
from subtile.emulator.faults import Violation
from subtile.emulator.hardware import VGPR
from subtile.emulator.operation import Instruction, Operation


class Bug(NamedTuple):
    mnemonics: tuple[str, ...]
    """How the affected mnemonics start."""
    affects: Callable[[Operation, LoadedKernel], bool]
    advice: str


def _has_negative_offset_and_sgpr(operation: Operation, kernel: LoadedKernel) -> bool:
    return " offset:-" in operation.text and any(register < VGPR for register in operation.reads)


_BUGS = {
    "negative-scratch-offset-bug": Bug(
        ("scratch_",), _has_negative_offset_and_sgpr, "a negative offset beside an SGPR causes a page fault"
    ),
}


def check_bugs(instructions: Sequence[Instruction], kernel: LoadedKernel) -> None:
    for name in kernel.target.bugs:
        bug = _BUGS.get(name)
        for instruction in instructions if bug else ():
            operation = instruction.operation
            if bug and operation.mnemonic.startswith(bug.mnemonics) and bug.affects(operation, kernel):
                cause = f"{kernel.target.name} has LLVM's {name}: {bug.advice}"
                raise Violation("hazard", cause, instruction=instruction)
