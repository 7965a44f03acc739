"""The loop for what the main loop cannot take: the tail of K, and all of K if no other loop can load it.

It loads through registers, where any alignment works, 16 bytes at a time and one tile ahead. Partial
chunks are left to `lds_patch` and `direct_patch`. A tensor load needs none of that, since it clips the tile.
"""

from collections.abc import Callable
from functools import cache, cached_property
from itertools import pairwise, product
from math import lcm

from subtile.base import memo
from subtile.base.rounding import round_up
from subtile.codegen import memory, scalars
from subtile.codegen.code import Code, Instructions
from subtile.codegen.mainloop.accesses import BufferLoad, LdsOperands
from subtile.codegen.mainloop.direct_patch import patch_direct
from subtile.codegen.mainloop.direct_reads import DirectSource
from subtile.codegen.mainloop.global_reads import LdsSource
from subtile.codegen.mainloop.inputs import Inputs
from subtile.codegen.mainloop.lds_patch import patch_lds
from subtile.codegen.mainloop.multiply import Input, LoopBody, TileProduct
from subtile.codegen.mainloop.schedule.timing import is_load
from subtile.codegen.mainloop.spelling import Spelling
from subtile.codegen.symbolic import symbol
from subtile.geometry.budget import TailRegisters
from subtile.geometry.global_read import Load
from subtile.geometry.operand import OperandPath
from subtile.isa import VCC, Instruction, Item, Register, await_, op, v
from subtile.isa.registers import ALL_LDS
from subtile.target.copy import TENSOR

Staged = dict[LdsSource, dict[Load, Register]]


class TailLoop:
    def __init__(self, inputs: Inputs, registers: TailRegisters, repeats: bool) -> None:
        self.repeats = repeats  # it may be left more than one tile of K
        self._inputs, self._registers, self._spelling = inputs, registers, inputs.spelling
        self._decoders = inputs.decoders(registers.scratch)
        self._k_multiple = lcm(*(x.decoding.k_multiple for x in inputs.operands))

    @cached_property
    def test_done(self) -> Instructions:
        code, used = Code(), symbol(scalars.K_TILE) * self._inputs.tile_k
        code.emit("s_cmp_ge_u32", used, scalars.K_END, note="is K used up?")
        return code.finish()

    def advance(self) -> Instruction:
        return op.s_add_i32(scalars.K_TILE, scalars.K_TILE, 1, note="on to the next tile")

    def barrier(self, note: str) -> Instructions:
        return (memory.synchronise(self._inputs.waves, ALL_LDS, note),) if self._inputs.sources else ()

    @cached_property
    def load(self) -> tuple[Item, ...]:
        """The loads of as much of the tile as the staging registers hold."""
        code, tile_k = Code(), self._inputs.tile_k
        left = symbol(scalars.K_END) - symbol(scalars.K_TILE) * tile_k
        code.assign(scalars.K_IN_TILE, memory.clamp(code, left, tile_k), "the tile's K that exists")
        for source in self._inputs.by_lanes:
            source.point(code, source.k_in_tile)
        return (*code.finish(), *self._spell(_loads, self._rounds[0]))

    @cached_property
    def store(self) -> tuple[Item, ...]:
        """Writes what `load` fetched to LDS, then loads and writes the rest of the tile."""
        items: list[Item] = [
            *self._tensor_loads(),
            *self._direct_loads(),
            *self._spell(_writes, self._rounds[0]),
        ]
        for staged in self._rounds[1:]:
            items += (*self._spell(_loads, staged), *self._spell(_writes, staged))
        for source in self._inputs.by_lanes:
            items += patch_lds(self._spelling, source, self._k_multiple, self._staging)
        return (*items, *self._finish_direct_loads())

    @cached_property
    def iteration(self) -> LoopBody:
        """One operand's step stays in registers, while the other's passes through a ring of them.

        The next tile's loads are spread among the multiplies.
        """
        axis, operands = self._registers.streaming, self._inputs.operands
        streams, stays = operands[axis], operands[1 - axis]
        unit, ring, parts = streams.unit, self._registers.slots[axis], range(self._inputs.plan.depth)
        items: list[Item | TileProduct] = []
        for step in range(stays.steps):
            items += (*self._reads(stays, range(stays.tiles), step), *self._reads(streams, range(ring), step))
            staying = [self._input(stays, tile, step) for tile in range(stays.tiles)]
            for first in range(0, streams.tiles, unit):
                passing = [self._input(streams, tile, step) for tile in range(first, first + unit)]
                pairs = [(y, x) if axis else (x, y) for x, y in product(passing, staying)]
                items.append(await_(passing[-1].mask | staying[-1].mask))
                items += (TileProduct(left, right, part) for part in parts for left, right in pairs)
                items += self._reads(streams, range(streams.tiles)[first + ring :][:unit], step)
        for decoder in self._decoders:
            items = decoder.rewrite(items)
        return LoopBody(_among_products(items, self.load) if self.repeats else items)

    @property
    def _staging(self) -> Register:
        return v(self._registers.staging, self._registers.staging_count)

    def _place(self, operand: OperandPath, tile: int, step: int) -> int:
        first = self._registers.fragments[operand.axis]
        if operand.direct:
            return first + operand.direct.slot(tile, step)[0]
        return first + tile % self._registers.slots[operand.axis] * operand.lanes.registers

    def _input(self, operand: OperandPath, tile: int, step: int) -> Input:
        scales = self._registers.scales[operand.axis]
        return self._decoders[operand.axis].input(self._place(operand, tile, step), scales, tile, step)

    def _reads(self, operand: OperandPath, tiles: range, step: int) -> list[Item]:
        if operand.lds is None:
            return []
        reader, items = self._inputs.reader(operand, self._registers.permuting), []
        for tile in tiles[:: operand.unit]:
            items += self._spelling.read_subtile(reader, 0, ((tile, step, self._place(operand, tile, step)),))
        return items

    @cached_property
    def _rounds(self) -> list[Staged]:
        """The loads, in as many rounds as the staging registers make necessary."""
        first, end = self._registers.staging, self._registers.end
        rounds: list[Staged] = [{}]
        register = first
        for source in self._inputs.by_lanes:
            count = source.fill.loaded // 4
            for load in (load for chain in source.chains(source.fill.loads()) for load in chain):
                register = round_up(register, min(count, 2))
                if register + count > end:
                    rounds.append({})
                    register = first
                rounds[-1].setdefault(source, {})[load] = v(register, count)
                register += count
        return rounds

    def _spell(self, how: Callable[..., list[Item]], staged: Staged) -> list[Item]:
        """Spell a round's `_loads` or `_writes`."""
        return [x for source, at in staged.items() for x in how(self._spelling, source, tuple(at.items()))]

    def _tensor_loads(self) -> list[Item]:
        if self._inputs.sources == self._inputs.by_lanes:
            return []
        [copier] = self._inputs.copiers(TENSOR)
        return [*copier.describe(copier.source.k_in_tile, "tail"), *self._spelling.fill(copier, 0)]

    def _direct_places(self) -> list[tuple[DirectSource, int]]:
        registers = self._registers
        return [
            (each, (registers.scales if each.read.is_scale else registers.fragments)[each.operand.axis])
            for each in self._inputs.direct
        ]

    def _direct_loads(self) -> tuple[Item, ...]:
        code = Code()
        for source in self._inputs.direct:
            source.open(code)
        loads = self._spelling.direct_loads(self._direct_places(), scalars.K_TILE, predicated=True)
        addresses = (each for x in self._inputs.direct if x.read.fill for each in x.addresses())
        return *addresses, *code.finish(), *loads

    def _finish_direct_loads(self) -> list[Item]:
        """Wait for the direct loads here, or the multiplies would wait for the next tile's too."""
        instructions, loaded, spare = list[Item](), 0, self._registers.staging
        for source, first in self._direct_places():
            instructions += patch_direct(self._spelling, source, first, spare, self._k_multiple)
            loaded |= v(first, source.read.registers).mask
            instructions += self._decoders[source.operand.axis].after_tail_load(source, first)
        return [await_(loaded), *instructions]


def _among_products(items: list[Item | TileProduct], loads: tuple[Item, ...]) -> list[Item | TileProduct]:
    """Spread the loads, each with its arithmetic, over the first three quarters of the multiplies."""
    products = [at for at, item in enumerate(items) if isinstance(item, TileProduct)]
    ends = [at + 1 for at, each in enumerate(loads) if is_load(each)]
    ends[-1:] = [len(loads)]
    woven = list(items)
    for number, (start, end) in reversed(list(enumerate(pairwise([0, *ends])))):
        after = products[3 * number * len(products) // (4 * len(ends))] + 1
        woven[after:after] = loads[start:end]
    return woven


@memo.per_piece
def _loads(spelling: Spelling, source: LdsSource, places: tuple[tuple[Load, Register], ...]) -> list[Item]:
    offset, data = scalars.VECTOR_TEMPORARIES[6], dict(places)  # the reads between these loads may use v1
    ld, address, groups = symbol(source.tensor.ld), (offset, source.scalars.descriptor, 0), []
    look_ups = list[Item]()
    for chain in source.chains(list(data)):
        look_up, code, index = Code(), Code(), data[chain[0]][0]
        source.look_up(look_up, chain[0], index)
        look_ups += look_up.finish()
        source.lane_offset(code, chain[0], source.extent(source.k_in_tile)[1], offset, index)
        code.hole()
        for last, load in pairwise(chain):
            code.emit("v_add_u32", offset, ld * (load.line - last.line), offset)
            code.hole()
        groups.append(
            [
                BufferLoad(source.fill.loaded, data[load], *address, setup=setup, place=load)
                for load, (setup, _) in zip(chain, code.finish_holes(), strict=True)
            ]
        )
    return [*look_ups, *spelling.tail_loads(source, groups)]


@memo.per_piece
def _writes(spelling: Spelling, source: LdsSource, places: tuple[tuple[Load, Register], ...]) -> list[Item]:
    code, fill, loaded, base_of = Code(), source.fill, 0, cache(source.write_base)
    # Each overhanging line is held from its first write to its last, beside the base and the lane's line.
    if len({load.line for load, _ in places if fill.overhangs(load)}) > scalars.VECTOR_TEMPORARIES.count - 2:
        places = tuple(sorted(places, key=lambda place: place[0].line))
    for load, data in places:
        window, offset = source.write_address(load, 0)
        base = code.value(base_of(window))
        if fill.overhangs(load):
            line = fill.stored_line(
                memory.wave_id(source.operand.waves), memory.lane(fill.wave_size), load.line
            )
            code.emit("v_cmp_gt_u32", VCC, fill.image.lines, code.vector(line))
        code.hole(data, base, offset)
        loaded |= data.mask
    writes = [
        LdsOperands(fill.loaded, data, base, offset, setup, fill.overhangs(load))
        for (load, _), (setup, (data, base, offset)) in zip(places, code.finish_holes(), strict=True)
    ]
    return [await_(loaded), *spelling.tail_writes(source, writes)]
