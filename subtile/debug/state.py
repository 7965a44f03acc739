"""A stopped wave's registers and LDS, by the names and types that its kernel gives them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from typing import NamedTuple

import ml_dtypes  # noqa: F401 (NumPy then knows the narrow types)
import numpy as np

from subtile.base.errors import SubtileError
from subtile.contract.launch import launch_plan
from subtile.debug.listings import DEFINITION, Listing
from subtile.emulator import hardware
from subtile.emulator.hardware import Array
from subtile.emulator.observer import StoppedWave
from subtile.geometry import AnyPlan, Plan
from subtile.isa.expressions import evaluate
from subtile.target import ELEMENTS
from subtile.target.elements import accumulator_type, working_type

# name: (bits, NumPy's type). The last two are shown in hexadecimal.
TYPES = {name: (each.bits, each.numpy) for name, each in ELEMENTS.items()} | {
    **{f"u{bits}": (bits, f"uint{bits}") for bits in (8, 16, 32, 64)},
    **{"i16": (16, "int16"), "hex": (32, "uint32"), "pointer": (64, "uint64")},
}
_SPECIAL = hardware.SPECIAL_REGISTERS | {"scc": (hardware.SCC,)}
_RANGE = re.compile(r"\b(v|s|acc|a)(?:(\d+)\b|\[([^\]:]+)(?::([^\]]+))?\])")
_LDS_ROW = 32  # bytes


class Registers(NamedTuple):
    file: str
    first: int
    length: int

    def __str__(self) -> str:
        last = self.first + self.length - 1
        return f"{self.file}[{self.first}:{last}]" if self.length > 1 else f"{self.file}{self.first}"


class WaveState:
    def __init__(self, wave: StoppedWave, listing: Listing, planned: AnyPlan, kernel: str) -> None:
        self._wave, self._planned = wave, planned
        self._symbols, self.names = _names(listing, listing.rows[wave.instruction.address])
        if "accum" not in self.names and "spilled_accum" in self.names:  # there are no AGPRs
            self.names["accum"] = self.names.pop("spilled_accum")
            self._symbols["accum"] = self._symbols["spilled_accum"]
        self._types = dict(_types(planned, kernel))

    def show(self, text: str, kind: str | None = None, lanes: range | None = None) -> Iterator[str]:
        """Show `accum`, `accum+4`, `v[accum:accum+3]`, `s7` or `exec`. Lanes that agree share a row."""
        if text in _SPECIAL:
            words = self._wave.scalars[list(_SPECIAL[text])]
            yield f"{text} = {' '.join(_spelled(words, kind or ('hex', 'pointer')[len(words) - 1]))}"
            return
        registers, wave = self._find(text), self._wave
        file = {"s": wave.scalars[: hardware.VCC, np.newaxis], "v": wave.vgprs, "a": wave.agprs}[
            registers.file
        ]
        if not 0 <= registers.first < registers.first + registers.length <= len(file):
            raise SubtileError(f"the kernel has no {registers}")
        words = file[registers.first :][: registers.length].T
        kind = kind or self._usual_type(registers)
        if TYPES[kind][0] > 32 * registers.length:
            raise SubtileError(f"{registers} is too short for {kind}")
        title = f"{text}{f' ({registers})' * (text != str(registers))} as {kind}"
        if registers.file == "s":
            yield f"{title} = {' '.join(_spelled(words[0], kind))}"
            return
        if lanes is not None and not (lanes and lanes.stop <= len(words)):
            raise SubtileError(f"lanes are numbered 0 to {len(words) - 1}")
        yield title
        for values, run in groupby(lanes or range(len(words)), lambda lane: _spelled(words[lane], kind)):
            first, *rest = run
            yield f"  {f'lanes {first}-{rest[-1]}' if rest else f'lane {first}':<12}{_columns(values)}"

    def lds(self, start: int, size: int, kind: str) -> Iterator[str]:
        memory, step = self._wave.lds, 24 if TYPES[kind][0] == 6 else _LDS_ROW
        if not 0 <= start < len(memory):
            raise SubtileError(f"the workgroup has {len(memory)} bytes of LDS")
        for offset in range(start, min(start + size, len(memory)), step):
            row = memory[offset : min(offset + step, start + size)]
            yield f"  {offset:#07x}  {_columns(_spelled(row, kind))}"

    def tile(self, name: str, buffer: int, kind: str | None, lines: range | None) -> Iterator[str]:
        """Show an operand's tile in one LDS buffer, with its swizzle undone."""
        planned, axis = self._planned, "ab".index(name)
        if not isinstance(planned, Plan) or not (route := (operand := (planned.a, planned.b)[axis]).lds):
            raise SubtileError(f"no tile of {name.upper()} is known to lie in LDS; give an address")
        if buffer >= planned.buffers:
            raise SubtileError(f"buffers are numbered 0 to {planned.buffers - 1}")
        count, length = (operand.rows, operand.tile_k)[:: 1 if operand.k_contiguous else -1]
        what, kind = ("row", "column")[axis] if operand.k_contiguous else "k", kind or operand.element.name
        if lines is not None and not (lines and lines.stop <= count):
            raise SubtileError(f"{what} goes from 0 to {count - 1}")
        image = route.fill.image
        start, columns = (
            planned.lds_offsets[axis] + buffer * image.size,
            np.arange(length * operand.bits // 8),
        )
        yield f"{name.upper()} in buffer {buffer}, from {start:#x}, as {kind}"
        for line in lines or range(count):
            stored = self._wave.lds[start + image.address(line, columns)]
            yield f"  {f'{what} {line}':<12}{_columns(_spelled(stored, kind))}"

    def _find(self, text: str) -> Registers:
        if text in self.names:
            return self.names[text]
        if match := _RANGE.fullmatch(text):
            return _registers(match, self._symbols)
        if (name := text.partition("+")[0]) in self.names:
            return Registers(self.names[name].file, evaluate(text, self._symbols), 1)
        raise SubtileError(f"no register is called `{text}` here; `registers` lists the names")

    def _usual_type(self, asked: Registers) -> str:
        for name, (file, first, length) in reversed(self.names.items()):
            if file == asked.file and first <= asked.first <= first + length - asked.length:
                kind = self._types.get(name, "hex" if "descriptor" in name else "u32")
                return kind if TYPES[kind][0] <= 32 * asked.length else "hex"
        return "u32"


def _types(planned: AnyPlan, kernel: str) -> Iterator[tuple[str, str]]:
    problem = planned.solution.problem
    for step in launch_plan(planned.info).steps:
        yield from (
            (f"arg_{x.name}", x.kind) for x in step.arguments if step.kernel == kernel and x.kind in TYPES
        )
    for name in "ab":
        for part in ("fragments", "tail_fragments", "unaligned_fragments", "staging", "unaligned_staging"):
            yield f"{part}_{name}", problem.key(name)
    yield "kernel_arguments", "pointer"
    for name in ("accum", "spilled_accum"):
        yield name, accumulator_type(ELEMENTS[problem.compute_types[0]]).name
    yield "values", working_type(ELEMENTS[problem.d]).name


def _names(listing: Listing, row: int) -> tuple[dict[str, int], dict[str, Registers]]:
    """Find the symbols at a row, and their registers: those in their comments, or else in their uses."""
    symbols, names, stated = dict[str, int](), dict[str, Registers](), set[str]()
    for line in listing.lines[:row]:
        if definition := DEFINITION.match(line.text):
            name = definition[1] or definition[2]
            if definition[3].strip() == "UNDEF":  # how TensileLite retires a name
                symbols.pop(name, None)
            with suppress(SubtileError):
                symbols[name] = evaluate(definition[3], symbols)
                names.pop(name, None)
                stated.discard(name)
                said = _RANGE.fullmatch((definition[4] or "").strip())
                if said and (own := _registers(said, {})).first == symbols[name]:
                    names = {old: x for old, x in names.items() if not _overlap(x, own)} | {name: own}
                    stated.add(name)
    for use in {use[0]: use for line in listing.lines for use in _RANGE.finditer(line.text)}.values():
        name = next((word for word in re.findall(r"[\w.$]+", use[3] or "") if word in symbols), "")
        if name and name not in stated:
            with suppress(SubtileError):
                file, first, length = _registers(use, symbols)
                known = names[name].length if name in names else 1
                names[name] = Registers(file, symbols[name], max(known, first + length - symbols[name]))
    return symbols, dict(sorted(names.items(), key=lambda item: item[1]))


def _overlap(one: Registers, other: Registers) -> bool:
    return one.file == other.file and -other.length < other.first - one.first < one.length


def _registers(match: re.Match[str], symbols: dict[str, int]) -> Registers:
    first = int(match[2]) if match[2] else evaluate(match[3], symbols)
    return Registers(match[1][0], first, (evaluate(match[4], symbols) if match[4] else first) - first + 1)


def _spelled(stored: Array, kind: str) -> list[str]:
    bits, dtype = TYPES[kind]
    data = np.frombuffer(stored.tobytes(), np.uint8)
    if bits < 8:
        fields = np.unpackbits(data, bitorder="little")[: 8 * len(data) // bits * bits].reshape(-1, bits)
        data = np.packbits(fields, axis=1, bitorder="little").ravel()
    values = data[: len(data) - len(data) % np.dtype(dtype).itemsize].view(dtype)
    if kind in ("hex", "pointer"):
        return [f"{value:#0{2 + bits // 4}x}" for value in values.tolist()]
    if kind[0] in "iu":
        return [str(int(value)) for value in values]
    return [str(value).removesuffix(".0") for value in values]


def _columns(values: list[str]) -> str:
    return " ".join(value.rjust(4) for value in values)
