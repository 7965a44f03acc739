"""An operation together with the functions that carry it out."""

from collections.abc import Callable
from dataclasses import dataclass

from subtile.emulator.operation import Instruction, Operation
from subtile.emulator.waves import Waves

Action = Callable[[Waves], None]


def nothing(waves: Waves) -> None:
    """The action of an instruction that only takes time."""


@dataclass(slots=True, eq=False)
class Runnable(Operation):
    run: Action = nothing
    run_tainted: Action = nothing
    """Takes the place of `run` when a register involved holds uninitialised bits."""
    jump: Callable[[Waves], list[int | None]] | None = None
    """For a branch: where each wave goes, as an offset from the kernel's entry, or None if not taken."""


@dataclass(slots=True, eq=False)
class RunnableInstruction(Instruction):
    operation: Runnable
