"""A kernel as people read it: each instruction with its address, and the files and lines that it is from."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from subtile.base.errors import SubtileError
from subtile.codegen.generator import Generator
from subtile.codegen.origins import Place, split_places
from subtile.contract.unit import PRELOAD_ENTRY, PRELOAD_PADDING
from subtile.emulator.operation import Instruction
from subtile.geometry import AnyPlan

LABEL = re.compile(r"\s*([.\w$\\@()]+):")
DEFINITION = re.compile(r"\s*(?:\.(?:set|equ|equiv)\s+([\w.$]+)\s*,|([\w.$]+)\s*=)([^;]*?)(?://(.*)|;.*)?$")
_KERNEL_IN_FAULT = re.compile(r"([\w.$]+), workgroup \(")
_INSTRUCTION_IN_FAULT = re.compile(r"  (?:at|earlier) +(0x[0-9a-f]+): ")


class Line(NamedTuple):
    text: str
    address: int | None = None  # of an instruction
    places: tuple[Place, ...] = ()  # innermost first
    is_inserted: bool = False  # by a pass, for the instruction whose places it has

    @property
    def origin(self) -> str:
        return "inserted for " * self.is_inserted + str(self.places[0]) if self.places else ""


class Listing:
    def __init__(self, lines: Iterable[Line]) -> None:
        self.lines = list(lines)
        self.rows = {line.address: row for row, line in enumerate(self.lines) if line.address is not None}

    @cached_property
    def labels(self) -> dict[str, int]:
        """The address of each label, in order."""
        found, waiting = dict[str, int](), list[str]()
        for line in self.lines:
            waiting += [label[1]] if (label := LABEL.match(line.text)) else []
            if line.address is not None and waiting:
                found, waiting = found | dict.fromkeys(waiting, line.address), []
        return found

    def describe(self, address: int) -> str:
        """Give an instruction's origin, the label before it, and its text there, on one line."""
        line = self.lines[self.rows[address]]
        after = [f", after {name}" for name, start in self.labels.items() if start <= address][-1:]
        return f"{line.origin or f'{address:#06x}'}{''.join(after)}: {' '.join(line.text.split())}"


def with_origins(message: str, listings: Mapping[str, Listing]) -> str:
    """Follow each instruction that the emulator's faults quote by its origin."""
    lines, listing = [], None
    for line in message.split("\n"):
        lines.append(line)
        if kernel := _KERNEL_IN_FAULT.search(line):
            listing = listings.get(kernel[1])
        elif listing and (quoted := _INSTRUCTION_IN_FAULT.match(line)) and int(quoted[1], 16) in listing.rows:
            lines.append(" " * 10 + listing.describe(int(quoted[1], 16)))
    return "\n".join(lines)


def generated_lines(
    planned: AnyPlan, plain: Generator, traced: Generator, decoded: Mapping[str, list[Instruction]]
) -> Iterator[tuple[str, list[Line]]]:
    """Generate a solution's kernels again. A template that tracing changes, by its stamps, gets no places."""
    kernels = plain.render_plan(planned)
    try:
        again = traced.render_plan(planned, named=True)
    except SubtileError:
        again = ()
    if [_opcodes(each.code) for each in again] != [_opcodes(each.code) for each in kernels]:
        again = plain.render_plan(planned, named=True)
    for kernel in again:
        yield kernel.name, _numbered(kernel.code, decoded[kernel.name])


def _opcodes(code: str) -> list[str]:
    return re.findall(r"^ +([a-z]\w*)", code, re.MULTILINE)


def _numbered(code: str, instructions: list[Instruction]) -> list[Line]:
    """Pair the text with the machine code. A wait or a nop belongs to the instruction that follows it."""
    if PRELOAD_PADDING in code:
        before = len(_opcodes(code.partition(PRELOAD_PADDING)[0]))
        instructions = instructions[:before] + [x for x in instructions if x.address >= PRELOAD_ENTRY]
    addresses = [each.address for each in instructions[: len(_opcodes(code))]]
    lines, following = [], tuple[Place, ...]()
    for text, places in map(split_places, reversed(code.rstrip("\n").split("\n"))):
        following = places or following
        lines.append(Line(text, addresses.pop(), following, not places) if _opcodes(text) else Line(text))
    return lines[::-1]
