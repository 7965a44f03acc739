"""The pipelined loop over whole tiles of K. `schedule` decides when; this says what."""

from functools import cached_property, partial
from itertools import product

from subtile.codegen import scalars, schedule
from subtile.codegen.code import Code, Instructions
from subtile.codegen.fragments import memory
from subtile.codegen.fragments.direct_reads import DirectSource, load_tile
from subtile.codegen.fragments.global_reads import Prefetch
from subtile.codegen.fragments.inputs import Inputs
from subtile.codegen.fragments.multiply import Input
from subtile.codegen.symbolic import symbol
from subtile.geometry.budget import LoopRegisters
from subtile.geometry.operand import Operand
from subtile.geometry.pipeline import Fill, Pipeline
from subtile.isa import Instruction, Item, await_, op
from subtile.isa.registers import SCC, lds_filled, lds_read
from subtile.kernel import SIZE_LIMIT

Block = tuple[int, range, range]  # a stage, and the tiles along M and N that it multiplies next


class MainLoop:
    def __init__(self, inputs: Inputs, pipeline: Pipeline, registers: LoopRegisters) -> None:
        self._inputs, self._pipeline, self._registers = inputs, pipeline, registers
        self._stage_steps = inputs.operands[0].steps // pipeline.stages
        self._prefetches = [
            Prefetch(
                source,
                pipeline.fill is Fill.TO_LDS,
                pipeline.buffers,
                *(
                    firsts[source.operand.axis]
                    for firsts in (registers.load_offsets, registers.staging, registers.write_bases)
                ),
            )
            for source in inputs.sources
        ]
        self._blocks = self._order()
        self._starts = [0]
        for _, rows, columns in self._blocks:
            self._starts.append(
                self._starts[-1] + len(rows) * len(columns) * self._stage_steps * inputs.plan.mma.depth
            )
        self._multiplies = self._starts[-1]

    @cached_property
    def count_trips(self) -> Instructions:
        """The loop takes every whole tile, or none if its loads cannot be made at this alignment."""
        code, inputs = Code(), self._inputs
        k = symbol(scalars.K_END) - symbol(scalars.K_TILE) * inputs.tile_k
        for source in inputs.sources:
            if not source.operand.k_contiguous:
                overhang = source.extent(0)[1] % source.fill.chunk
                k -= code.scalar("s_min_u32", overhang, 1)
        code.assign(scalars.TRIPS, symbol(code.compute("s_max_i32", k, 0), SIZE_LIMIT) // inputs.tile_k)
        for prefetch in self._prefetches:
            source = prefetch.source
            code.compute("s_and_b32", code.compute("s_or_b32", source.tensor.pointer[0], source.tensor.ld), 3)
            code.emit("s_cselect_b32", scalars.TRIPS, 0, scalars.TRIPS, note="lines must be 4-byte aligned")
            if not source.operand.k_contiguous:
                code.emit(
                    "s_cmp_lt_u32",
                    source.tensor.ld,
                    source.fill.image.width if prefetch.to_lds else source.fill.chunk,
                )
                code.emit(
                    "s_cselect_b32", scalars.TRIPS, 0, scalars.TRIPS, note="and not overlap in one load"
                )
        return code.finish()

    @cached_property
    def open_descriptors(self) -> Instructions:
        code, inputs = Code(), self._inputs
        for source in inputs.sources:
            source.point(code, inputs.tile_k)
            advance = 0 if source.operand.k_contiguous else symbol(source.tensor.ld) * inputs.tile_k
            code.assign(source.scalars.advance, advance)
        for direct in inputs.direct:
            direct.open(code)
        if inputs.direct:
            code.assign(scalars.DIRECT_TILE, symbol(scalars.K_TILE))
        code.assign(
            scalars.K_TILE,
            symbol(scalars.K_TILE) + symbol(scalars.TRIPS),
            "what is left for the guarded loop",
        )
        descriptors = [source.scalars.descriptor for source in inputs.sources]
        counters = (scalars.FILLS_LEFT, scalars.DIRECT_READS_LEFT) if inputs.direct else (scalars.FILLS_LEFT,)
        return (
            *code.finish(),
            *memory.count_down(scalars.TRIPS, descriptors + [direct.descriptor for direct in inputs.direct]),
            *(op.s_mov_b32(counter, scalars.TRIPS) for counter in counters),
        )

    @property
    def first_loads(self) -> list[Item]:
        """The first tile's loads, each as soon as its address is known."""
        return self._prologue[0]

    @property
    def ramp_up(self) -> list[Item]:
        """The rest of the way to the first multiply. The accumulators are cleared between these loads."""
        return self._prologue[1]

    def test_no_trips(self) -> Instruction:
        return op.s_cmp_lt_i32(scalars.TRIPS, 0)

    @cached_property
    def trips(self) -> list[tuple[Item, ...]]:
        """Each unrolled trip. It ends with SCC set if it was the last."""
        count = op.s_sub_u32(scalars.TRIPS, scalars.TRIPS, 1, note="one trip less")
        return [
            tuple(schedule.interleave(self._products[tile], events, count))
            for tile, events in enumerate(schedule.fold(self._timetables, self._multiplies))
        ]

    @cached_property
    def _prologue(self) -> list[list[Item]]:
        inputs = self._inputs
        fills, direct, rest = schedule.prologue(self._timetables, self._multiplies, self._pipeline.depth)
        pieces = [piece for prefetch in self._prefetches for piece in prefetch.addresses()]
        temporaries = scalars.VECTOR_TEMPORARIES.mask | scalars.SCALAR_TEMPORARIES.mask | SCC.mask
        first = [*schedule.on_demand(fills, pieces, ~temporaries), *inputs.direct_addresses, *direct]
        return schedule.behind_loads([first, rest], inputs.plan.accumulators.clear())

    @cached_property
    def _timetables(self) -> list[list[schedule.Event]]:
        pipeline, cycles = self._pipeline, self._inputs.plan.mma.cycles
        works = map(self._work, range(pipeline.unroll))
        return [schedule.timetable(work, pipeline, self._multiplies, cycles) for work in works]

    def _order(self) -> list[Block]:
        """With one set of registers, quadrants free the first fragments well before the stage ends."""
        halves = []
        for operand in self._inputs.operands:
            unit = operand.lds.read.unit if operand.lds else 1
            middle = operand.tiles // unit // 2 * unit if self._pipeline.sets == 1 else 0
            halves.append([part for part in (range(middle), range(middle, operand.tiles)) if part])
        return list(product(range(self._pipeline.stages), halves[0], halves[1]))

    def _place(self, operand: Operand, tile_of_k: int, tile: int, step: int) -> int:
        """The first register of a fragment."""
        pipeline, first = self._pipeline, self._registers.fragments[operand.axis]
        if operand.tiled:
            return (
                first
                + tile_of_k % pipeline.direct_sets * operand.tiled.registers
                + operand.tiled.slot(tile, step)[0]
            )
        slot = (tile_of_k * operand.steps + step) % (pipeline.sets * self._stage_steps)
        return first + (slot * operand.tiles + tile) * operand.lanes.registers

    def _direct_place(self, direct: DirectSource, tile_of_k: int) -> int:
        firsts = self._registers.scales if direct.read.is_scale else self._registers.fragments
        return firsts[direct.operand.axis] + tile_of_k % self._pipeline.direct_sets * direct.read.registers

    def _input(self, operand: Operand, tile_of_k: int, tile: int, step: int) -> Input:
        scales = self._registers.scales[operand.axis]
        scales += tile_of_k % self._pipeline.direct_sets * operand.scales.registers if operand.scales else 0
        return self._inputs.input(operand, self._place(operand, tile_of_k, tile, step), scales, tile, step)

    @cached_property
    def _products(self) -> list[list[tuple[Instruction, ...]]]:
        return [self._multiply_tile(tile) for tile in range(self._pipeline.unroll)]

    def _multiply_tile(self, tile_of_k: int) -> list[tuple[Instruction, ...]]:
        """Each multiply; the first of a block comes with one wait for all that the block reads."""
        (a, b), multiply = self._inputs.operands, self._inputs.multiplier.multiply
        fragment = partial(self._input, tile_of_k=tile_of_k)
        multiplies: list[tuple[Instruction, ...]] = []
        for stage, rows, columns in self._blocks:
            block = []
            for step in range(stage * self._stage_steps, (stage + 1) * self._stage_steps):
                lefts = [(tile, fragment(a, tile=tile, step=step)) for tile in rows]
                rights = [(tile, fragment(b, tile=tile, step=step)) for tile in columns]
                for part, (tile_n, right) in product(range(self._inputs.plan.mma.depth), rights):
                    block += [multiply(tile_m, tile_n, part, left, right) for tile_m, left in lefts]
            needs = 0
            for instruction in block:
                needs |= instruction.reads
            multiplies += [(await_(needs), block[0]), *((instruction,) for instruction in block[1:])]
        return multiplies

    def _work(self, tile_of_k: int) -> schedule.TileWork:
        inputs, pipeline = self._inputs, self._pipeline
        buffer, meet = tile_of_k % pipeline.buffers, partial(memory.synchronise, inputs.waves)
        if schedule.shares_one_barrier(pipeline):
            last = (buffer - 1) % pipeline.buffers
            publish, free = (
                meet(lds_filled(buffer) | lds_read(last), f"buffer {buffer} is full, {last} is free"),
                None,
            )
        else:
            publish = meet(lds_filled(buffer), f"buffer {buffer} is full")
            free = meet(lds_read(buffer), f"buffer {buffer} is free")
        fill = [
            item
            for prefetch in self._prefetches
            for item in inputs.templates.fill(prefetch, buffer, pipeline.fill)
        ]
        reads = [
            unit for operand in inputs.operands if operand.lds for unit in self._reads(operand, tile_of_k)
        ]
        direct_stages = pipeline.stages if inputs.operands[1].tiled else 1
        direct, first_wait = self._direct_reads(tile_of_k), self._products[tile_of_k][0][0]
        return schedule.TileWork(reads, fill, self._advance, direct, direct_stages, first_wait, publish, free)

    def _reads(self, operand: Operand, tile_of_k: int) -> list[schedule.Unit]:
        reader = self._inputs.reader(operand, self._registers.permuting)
        unit, subtile_steps = reader.route.read.unit, reader.route.local_subtiles.shape[1]
        stage_length = self._multiplies // self._pipeline.stages
        units = []
        for tile in range(0, operand.tiles, unit):
            need, last_use = self._uses(operand.axis, tile, tile + unit - 1)
            release = last_use + 1 - self._pipeline.sets * stage_length
            for step in range(0, operand.steps, subtile_steps):
                places = tuple(
                    self._place(operand, tile_of_k, tile, step + more) for more in range(subtile_steps)
                )
                items = self._inputs.templates.read_subtile(
                    reader, tile, step, tile_of_k % self._pipeline.buffers, places
                )
                start = step // self._stage_steps * stage_length
                units.append(schedule.Unit(start + release, start + need, items))
        return units

    def _uses(self, axis: int, first_tile: int, last_tile: int) -> tuple[int, int]:
        """Within a stage: the start of the first block that uses these tiles, and their last use."""
        using = [
            index
            for index, block in enumerate(self._blocks)
            if block[0] == 0 and first_tile in block[1:][axis]
        ]
        _, rows, columns = self._blocks[using[-1]]
        after = (columns[-1] - last_tile) * len(rows) if axis else rows[-1] - last_tile
        return self._starts[using[0]], self._starts[using[-1] + 1] - 1 - after

    @cached_property
    def _advance(self) -> Instructions:
        code = Code()
        for source in self._inputs.sources:
            own = source.scalars
            if source.operand.k_contiguous:
                tile_bytes = self._inputs.tile_k * source.operand.element.bits // 8
                code.assign(own.advance, symbol(own.advance) + tile_bytes, "on to the next tile")
            else:
                memory.add_offset(code, own.descriptor, own.descriptor, symbol(own.advance))
        descriptors = [source.scalars.descriptor for source in self._inputs.sources]
        return (*code.finish(), *memory.count_down(scalars.FILLS_LEFT, descriptors))

    def _direct_reads(self, tile_of_k: int) -> Instructions:
        direct = self._inputs.direct
        if not direct:
            return ()
        places = [(source, self._direct_place(source, tile_of_k)) for source in direct]
        return (
            *load_tile(places, scalars.DIRECT_TILE, guarded=False),
            op.s_add_i32(scalars.DIRECT_TILE, scalars.DIRECT_TILE, 1),
            *memory.count_down(scalars.DIRECT_READS_LEFT, [source.descriptor for source in direct]),
        )
