"""How the emulator reports a kernel's mistake."""

from typing import Literal

from subtile.base.errors import SubtileError
from subtile.emulator.operation import Instruction

FaultKind = Literal[
    "wait",
    "race",
    "coherence",
    "hazard",
    "bug",
    "uninitialised",
    "bounds",
    "argument",
    "uncertain",
    "steps",
    "hang",
    "unmodelled",
    "watch",
]


class Fault(SubtileError):
    """The kernel did something that is wrong, or that may be wrong, on a GPU.

    `instruction` and `earlier` are an offset from the kernel's entry followed by the disassembly.
    """

    def __init__(
        self,
        kind: FaultKind,
        cause: str,
        kernel: str,
        workgroup: tuple[int, int, int],
        wave: int,
        instruction: str,
        earlier: str | None = None,
    ) -> None:
        super().__init__(kind, cause, kernel, workgroup, wave, instruction, earlier)
        self.kind = kind
        self.cause = cause
        self.kernel = kernel
        self.workgroup = workgroup
        self.wave = wave
        self.instruction = instruction
        self.earlier = earlier

    def __str__(self) -> str:
        lines = [
            f"{self.kernel}, workgroup {self.workgroup}, wave {self.wave}: {self.cause}",
            f"  at      {self.instruction}",
        ]
        if self.earlier:
            lines.append(f"  earlier {self.earlier}")
        return "\n".join(lines)


class Violation(Exception):
    """A rule that a path breaks. It becomes a fault when a wave takes that path."""

    def __init__(
        self, kind: FaultKind, cause: str, *, instruction: Instruction, earlier: Instruction | None = None
    ) -> None:
        super().__init__(cause)
        self.kind = kind
        self.cause = cause
        self.instruction = instruction
        self.earlier = earlier


class Unmodelled(Exception):
    """Raised while decoding; it becomes a fault if a wave reaches the instruction."""
