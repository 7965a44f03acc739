"""Which registers a kernel's arguments are loaded into, and when.

The loops and the epilogue each load their own as they start, and then move the pointers to their tile. What
is in memory stays as it is, so the next tile starts from the same values.
"""

from copy import copy
from functools import cache
from typing import NamedTuple

from subtile.codegen import scalars
from subtile.codegen.code import Instructions
from subtile.codegen.labels import Items
from subtile.contract.arguments import Argument, Use
from subtile.contract.kernel import OFFSET_LIMIT
from subtile.geometry.arithmetic import log2, power_of_two_factor
from subtile.geometry.register_map import ALWAYS, EPILOGUE, LOOPS, RegisterMap, RegisterOverlap
from subtile.isa import Instruction, IsaError, Register, op, s
from subtile.target import Arch

_PHASES = {Use.THROUGHOUT: ALWAYS, Use.LOOPS: LOOPS, Use.EPILOGUE: EPILOGUE}
_LOAD_WORDS = (8, 4, 2, 1)


class TensorRegisters(NamedTuple):
    """A matrix's arguments. Once moved, the pointer is at a tile and `ld` counts bytes."""

    pointer: Register
    ld: Register
    batch_stride: Register


class Arguments:
    """The register of each argument, by name. Too many raise `RegisterOverlap`."""

    def __init__(self, layout: tuple[Argument, ...]) -> None:
        self.layout = layout
        self.size = layout[-1].offset + layout[-1].size
        self._registers, self._map = dict[str, Register](), scalars.FIXED.copy()
        self.loads = {
            use: tuple(self._load(group, phases) for group in _groups([x for x in layout if x.use is use]))
            for use, phases in _PHASES.items()
        }
        self.regions = tuple(self._map.regions)

    def __getitem__(self, name: str) -> Register:
        return self._registers[name]

    def get(self, name: str) -> Register | None:
        return self._registers.get(name)

    def tensor(self, name: str) -> TensorRegisters:
        return TensorRegisters(self[name], self[f"ld_{name}"], self[f"batch_stride_{name}"])

    def spare(self, count: int) -> Register:
        """Find SGPRs that the epilogue leaves unused."""
        first = self._map.gap(count, EPILOGUE, alignment=4)
        if first + count > scalars.SCALAR_COUNT:
            raise IsaError(f"the arguments leave no {count} SGPRs in a row; ask for fewer")
        return s(first, count)

    @cache  # noqa: B019 - `argument_registers` keeps every instance anyway
    def copied_for_loops(self, names: frozenset[str], **scratch: int) -> "Arguments | None":
        """Give other arguments and some scratch a place in the loops, if there is room.

        The copy's loads and regions are theirs alone.
        """
        other = copy(self)
        other._registers, other._map = self._registers.copy(), RegisterMap("s")
        for name, _, first, length, phases in self.regions:
            if first != scalars.TENSOR_SHAPE.index:  # which nothing sets until a tensor's loads start
                other._map.place(name, first, length, phases)
        kept = len(other._map.regions)
        groups = _groups([each for each in self.layout if each.name in names])
        try:
            other.loads = {Use.LOOPS: tuple(other._load(group, LOOPS) for group in groups)}
            for name, count in scratch.items():
                other._registers[name] = s(
                    other._map.place(name, other._gap(name, count, LOOPS), count, LOOPS), count
                )
        except RegisterOverlap:
            return None
        other.regions = tuple(other._map.regions[kept:])
        return other

    def fetch(self, name: str, into: Register, offset: int | None = None) -> Instruction:
        """Load one argument, whatever its use, into registers of the caller's."""
        argument = next(each for each in self.layout if each.name == name)
        return _load([argument if offset is None else argument._replace(offset=offset)], into)

    def _gap(self, name: str, words: int, phases: int) -> int:
        first = self._map.gap(words, phases, alignment=power_of_two_factor(words, 4))
        if first + words > scalars.SCALAR_COUNT:
            raise RegisterOverlap(f"no scalar registers are left for the argument {name}")
        return first

    def _load(self, group: list[Argument], phases: int) -> Instruction:
        words = sum(each.size for each in group) // 4
        first = self._gap(group[0].name, words, phases)
        for each in group:
            index, count = first + (each.offset - group[0].offset) // 4, each.size // 4
            self._registers[each.name] = s(self._map.place(f"arg_{each.name}", index, count, phases), count)
        return _load(group, s(first, words))


def _load(group: list[Argument], into: Register) -> Instruction:
    load = op["s_load_dword" + (f"x{into.count}" if into.count > 1 else "")]
    return load(into, scalars.KERNEL_ARGUMENTS, group[0].offset, note=" ".join(each.name for each in group))


def _groups(arguments: list[Argument]) -> list[list[Argument]]:
    """Group the neighbours that one instruction can load, with 64-bit values in aligned pairs."""
    groups = []
    while arguments:
        candidates = (_leading(arguments, words) for words in _LOAD_WORDS)
        groups.append(next(group for group in candidates if group))
        arguments = arguments[len(groups[-1]) :]
    return groups


def _leading(arguments: list[Argument], words: int) -> list[Argument]:
    start = arguments[0].offset
    group = [each for each in arguments if each.offset + each.size <= start + 4 * words]
    whole = sum(each.size for each in group) == 4 * words
    return group if whole and not any((each.offset - start) % each.size for each in group) else []


argument_registers = cache(Arguments)


class Prologue(NamedTuple):
    """The loads as templates place them, and the start of every kernel."""

    arguments: Arguments
    arch: Arch
    for_host: Items = ()  # what the ABI does once the epilogue has its arguments
    has_sizes: bool = False  # since they were preloaded

    def load_sizes(self) -> Instructions:
        return self.arguments.loads[Use.THROUGHOUT][self.has_sizes :]

    def load_inputs(self) -> Instructions:
        """Load the arguments that the loops use, for each tile."""
        return self.arguments.loads[Use.LOOPS]

    def load_outputs(self) -> Items:
        """Load the arguments that the epilogue uses. They take the loops' registers."""
        return *self.arguments.loads[Use.EPILOGUE], *self.for_host

    def find_wave(self) -> Instructions:
        wave = scalars.WAVE_ID
        return (
            op.v_readfirstlane_b32(wave, scalars.THREAD_ID),
            op.s_lshr_b32(wave, wave, log2(self.arch.wave_size), note="this wave's number"),
            op.s_mov_b32(scalars.LANE_OFF, OFFSET_LIMIT),
        )
