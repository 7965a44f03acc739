"""The pipelined loop over whole tiles of K. This lists each tile's work, and `schedule` orders it."""

from collections.abc import Iterator
from functools import cached_property, partial
from itertools import chain, groupby, product
from operator import itemgetter

from subtile.codegen import memory, scalars
from subtile.codegen.code import Code, Instructions
from subtile.codegen.labels import Items
from subtile.codegen.mainloop.clusters import in_clusters
from subtile.codegen.mainloop.copiers import test_misaligned
from subtile.codegen.mainloop.direct_reads import DirectSource
from subtile.codegen.mainloop.inputs import Inputs
from subtile.codegen.mainloop.iteration import KIteration
from subtile.codegen.mainloop.multiply import LoopBody
from subtile.codegen.mainloop.schedule.loop import fold, interleave
from subtile.codegen.mainloop.schedule.ramp import behind_loads, on_demand, prologue
from subtile.codegen.mainloop.schedule.timing import TileWork, TimedItem, Unit, alternate, timetable
from subtile.codegen.scalars import ITERATIONS, K_TILE
from subtile.codegen.symbolic import symbol
from subtile.contract.kernel import SIZE_LIMIT
from subtile.geometry.budget import LoopRegisters
from subtile.geometry.operand import OperandPath
from subtile.geometry.pipeline import Pipeline
from subtile.isa import Instruction, Item, op
from subtile.isa.registers import SCC, lds_filled, lds_read


class MainLoop:
    def __init__(
        self, inputs: Inputs, pipeline: Pipeline, registers: LoopRegisters, chains: bool = False
    ) -> None:
        self._inputs, self._pipeline, self._permuting = inputs, pipeline, registers.permuting
        self._iteration = KIteration(inputs, pipeline, registers)
        self._products = [self._iteration.products(tile) for tile in range(pipeline.unroll)]
        firsts = list(zip(registers.load_offsets, registers.staging, registers.write_bases, strict=True))
        self._copiers = inputs.copiers(pipeline.copy, firsts) if pipeline.copy else []
        self._direct = [source for source in inputs.direct if not source.read.fill]
        self._stagger, self._chains = inputs.plan.stagger, chains

    @cached_property
    def count_iterations(self) -> Instructions:
        """The count of all whole tiles, or 0 if the loop's loads cannot be made at this alignment."""
        code, inputs = Code(), self._inputs
        k = symbol(scalars.K_END) - symbol(K_TILE) * inputs.tile_k
        for source in inputs.by_lanes:
            if not source.operand.k_contiguous:
                # A chunk that hangs over the last row would leave the array on its last line.
                overhang = source.extent(0)[1] % source.fill.loaded
                k -= code.scalar("s_min_u32", overhang, 1)
        whole_tiles = symbol(code.compute("s_max_i32", k, 0), SIZE_LIMIT) // inputs.tile_k
        code.assign(ITERATIONS, whole_tiles, "the whole tiles of K")
        none_if = partial(code.emit, "s_cselect_b32", ITERATIONS, 0, ITERATIONS)
        for copier in self._copiers if inputs.by_lanes else ():
            source = copier.source
            if (alignment := copier.atom.alignment) > 1:
                test_misaligned(code, [source], alignment)
                none_if(note=f"lines must be {alignment}-byte aligned")
            if not source.operand.k_contiguous:
                code.emit("s_cmp_lt_u32", source.tensor.ld, copier.shortest_line(code))
                none_if(note="lines must hold whole loads")
        return code.finish()

    def test_misaligned(self) -> Instructions:
        code = Code()
        test_misaligned(code, self._inputs.sources, self._pipeline.alignment)
        return code.finish()

    @cached_property
    def open_descriptors(self) -> Items:
        code, inputs = Code(), self._inputs
        for copier in self._copiers:
            copier.open(code)
        for direct in self._direct:
            direct.open(code)
        if self._direct:
            code.assign(scalars.DIRECT_TILE, symbol(K_TILE))
        counters = {scalars.FILLS_LEFT: inputs.sources, scalars.DIRECT_READS_LEFT: self._direct}
        descriptors = [each.descriptor for each in self._copiers if each.source in inputs.sources]
        return (
            *(item for copier in self._copiers for item in copier.describe(inputs.tile_k, "loop")),
            *code.finish(),
            *(self._stagger.start(self._copiers) if self._stagger else ()),
            *(op.s_mov_b32(each.scalars.next_size, 0) for each in inputs.sources if self._chains),
            op.s_add_i32(K_TILE, K_TILE, ITERATIONS, note="what is left for the tail loop"),
            *memory.count_down(ITERATIONS, descriptors + [each.descriptor for each in inputs.direct]),
            *(op.s_mov_b32(counter, ITERATIONS) for counter, users in counters.items() if users),
        )

    @property
    def first_loads(self) -> list[Item]:
        """The first tile's loads, each as soon as its address is known."""
        return self._prologue[0]

    @property
    def ramp_up(self) -> list[Item]:
        """The rest of the way to the first multiply. The accumulators are cleared between these loads."""
        return self._prologue[1]

    def test_no_iterations(self) -> Instruction:
        return op.s_cmp_lt_i32(ITERATIONS, 0, note="no whole tile of K?")

    @cached_property
    def iterations(self) -> list[LoopBody]:
        """The unrolled K iterations. Each ends with SCC set if it was the last."""
        count = op.s_sub_u32(ITERATIONS, ITERATIONS, 1, note="one iteration less")
        folded = fold(self._timetables, self._iteration.multiplies)
        bodies = [interleave(self._products[tile], events, count) for tile, events in enumerate(folded)]
        cluster = self._inputs.plan.cluster
        return [LoopBody(in_clusters(each, cluster) if cluster else each) for each in bodies]

    @cached_property
    def _prologue(self) -> list[list[Item]]:
        inputs = self._inputs
        fills, direct, rest = prologue(self._timetables, self._iteration.multiplies, self._pipeline.depth)
        pieces = [piece for copier in self._copiers for piece in copier.addresses()]
        temporaries = scalars.VECTOR_TEMPORARIES.mask | scalars.SCALAR_TEMPORARIES.mask | SCC.mask
        first = [*on_demand(fills, pieces, ~temporaries), *inputs.direct_addresses, *direct]
        return behind_loads([first, rest], inputs.plan.accumulators.clear())

    @cached_property
    def _timetables(self) -> list[list[TimedItem]]:
        pipeline, cycles = self._pipeline, self._inputs.plan.multiply_cycles
        works = map(self._work, range(pipeline.unroll))
        return [timetable(work, pipeline, self._iteration.multiplies, cycles) for work in works]

    def _work(self, tile_of_k: int) -> TileWork:
        inputs, pipeline = self._inputs, self._pipeline
        buffer, barrier = tile_of_k % pipeline.buffers, partial(memory.synchronise, inputs.waves)
        if pipeline.has_spare_buffer:
            last = (buffer - 1) % pipeline.buffers
            publish = barrier(lds_filled(buffer) | lds_read(last), f"buffer {buffer} is full, {last} is free")
            free = None
        else:
            publish = barrier(lds_filled(buffer), f"buffer {buffer} is full")
            free = barrier(lds_read(buffer), f"buffer {buffer} is free")
        copiers = [each.in_staging_buffer(tile_of_k % pipeline.staging_buffers) for each in self._copiers]
        advance, delayed = self._advance, 0
        if pipeline.pairs_loads:
            turn, code = tile_of_k % 2, Code()
            copiers[turn] = copiers[turn]._replace(delayed=True)
            copiers[turn].source.delay(code)
            advance, delayed = (*code.finish(), *advance), copiers[turn].source.delayed_scalars[0].mask
        fills = [inputs.spelling.fill(copier, buffer) for copier in copiers]
        fill = alternate(fills) if pipeline.pairs_loads else list(chain(*fills))
        reads = [unit for source in inputs.sources for unit in self._reads(source.operand, tile_of_k)]
        reads += (unit for x in inputs.direct if x.read.fill for unit in self._scale_reads(x, tile_of_k))
        direct_k_blocks = pipeline.k_blocks if any(operand.direct for operand in inputs.operands) else 1
        direct, first_wait = self._direct_reads(tile_of_k), self._products[tile_of_k][0][0]
        assert isinstance(first_wait, Instruction)
        return TileWork(reads, fill, advance, direct, direct_k_blocks, first_wait, publish, free, delayed)

    def _reads(self, operand: OperandPath, tile_of_k: int) -> list[Unit]:
        reader, buffer = self._inputs.reader(operand, self._permuting), tile_of_k % self._pipeline.buffers
        rows, steps, units = reader.route.subtile_tiles, reader.route.local_subtiles.shape[1], []
        for tile, step in product(range(0, operand.tiles, rows), range(0, operand.steps, steps)):
            tiles = range(tile, tile + rows)
            fragments = [(each, step + more) for more in range(steps) for each in tiles[:: operand.unit]]
            places = tuple((*each, self._iteration.place(operand, tile_of_k, *each)) for each in fragments)
            items = self._inputs.spelling.read_subtile(reader, buffer, places)
            units.append(Unit(*self._iteration.window(operand.axis, tiles, step), items))
        return units

    def _scale_reads(self, source: DirectSource, tile_of_k: int) -> Iterator[Unit]:
        """Read each register of scales with its first fragment. It has been free since the tile before."""
        buffer, first = tile_of_k % self._pipeline.buffers, self._iteration.direct_place(source, tile_of_k)
        for fetch in source.read.fetches():
            tile, step = fetch.row * source.read.packing[0], fetch.k // source.operand.lanes.step_k
            free, need = self._iteration.window(source.operand.axis, range(tile, tile + 1), step)
            items = self._inputs.spelling.read_scales(source, source.lds_read(fetch, buffer, first), buffer)
            yield Unit(max(free, -self._iteration.multiplies), need, items)

    @cached_property
    def _advance(self) -> Instructions:
        code = Code()
        for copier in self._copiers:
            copier.advance(code)
        if self._chains:
            switches = (each for copier in self._copiers for each in copier.switch_to_next_tile())
            return *code.finish(), *memory.count_down(scalars.FILLS_LEFT, []), *switches
        descriptors = [copier.descriptor for copier in self._copiers]
        wraps = self._stagger.wrap_fills(self._copiers) if self._stagger else ()
        return (*code.finish(), *memory.count_down(scalars.FILLS_LEFT, descriptors), *wraps)

    def _direct_reads(self, tile_of_k: int) -> tuple[Item, ...]:
        direct = self._direct
        if not direct:
            return ()
        if self._pipeline.direct_batch > 1:
            return self._batched_reads(tile_of_k)
        places = [(source, self._iteration.direct_place(source, tile_of_k)) for source in direct]
        return (
            *self._inputs.spelling.direct_loads(places, scalars.DIRECT_TILE, predicated=False),
            op.s_add_i32(scalars.DIRECT_TILE, scalars.DIRECT_TILE, 1),
            *memory.count_down(scalars.DIRECT_READS_LEFT, [source.descriptor for source in direct]),
            *(self._stagger.wrap_direct_reads() if self._stagger else ()),
        )

    def _batched_reads(self, tile_of_k: int) -> tuple[Item, ...]:
        """Load some of the rows for a whole batch of tiles. Its other tiles' turns load the other rows."""
        batch, wanted = self._pipeline.direct_batch, scalars.BATCHED_TILE
        turn, items = tile_of_k % batch, list[Item]()
        rows = [(source, row) for source in self._direct for row in range(source.read.row_offsets)]
        own = groupby(rows[turn::batch], itemgetter(0))
        sources = [source._replace(only_rows=tuple(row for _, row in each)) for source, each in own]
        for later in range(batch if sources else 0):
            code = Code()
            end = code.scalar("s_min_u32", symbol(scalars.DIRECT_TILE) + later + 1, K_TILE)
            code.assign(wanted, end - 1, "past the last tile, load that again")
            places = [(x, self._iteration.direct_place(x, tile_of_k - turn + later)) for x in sources]
            items += (*code.finish(), *self._inputs.spelling.direct_loads(places, wanted, predicated=False))
        if turn == batch - 1:
            items.append(op.s_add_i32(scalars.DIRECT_TILE, scalars.DIRECT_TILE, batch))
        return tuple(items)
