"""Chained tiles: a persistent workgroup's pipeline runs on from one whole tile into the next.

The last iterations of a tile have nothing of their own left to load, so they load the next tile's first K.
Between two tiles only the stores remain, and among those the workgroup finds the tile after the next.

That takes tiles inside D, alpha 1, beta 0, and a K of whole passes through the unrolled loop. Any other tile
ends the chain, and goes the usual way.
"""

from functools import cached_property, partial
from itertools import pairwise

from subtile.codegen import memory, scalars
from subtile.codegen.code import Code, Instructions
from subtile.codegen.epilogue.whole_tile import WholeTile
from subtile.codegen.labels import Items
from subtile.codegen.mainloop.inputs import Inputs
from subtile.codegen.mainloop.main_loop import MainLoop
from subtile.codegen.mainloop.multiply import LoopBody, TileProduct
from subtile.codegen.scalars import BATCH, DESCRIPTOR, FILLS_LEFT, ITERATIONS, K_TILE, OPERANDS
from subtile.codegen.symbolic import symbol
from subtile.codegen.tiles.one_tile import OneTile
from subtile.codegen.tiles.stream_k import NEXT_WHOLE, count_whole_tiles
from subtile.contract.arguments import Use
from subtile.contract.kernel import SIZE_LIMIT
from subtile.geometry.chain import STORE_OFFSETS, STORED_AT_ONCE
from subtile.geometry.register_map import Region
from subtile.isa import Instruction, Item, Label, op, v

_ARGUMENTS = frozenset({"d", "ld_d", "batch_stride_d", "beta", "workgroups", "sharing"})
_COORDINATES = OPERANDS[0].first_row, OPERANDS[1].first_row, BATCH
_SCRATCH = {"this_d": 2, "stored_d": 2, "this_tile": 3, "whole_tiles": 1, "chained": 1}
_SHARES = (0, 1, 4, 7, 8)  # eighths of the stores. A step of the search for the next tile follows each share
_UNCHAINED = Label("unchained")


class Chain:
    def __init__(self, schedule: OneTile, inputs: Inputs, loop: MainLoop, whole_tile: WholeTile) -> None:
        self._schedule, self._inputs, self._loop, self._whole_tile = schedule, inputs, loop, whole_tile
        self._context, self._tile, planned = schedule.context, schedule.tuning.tile, schedule.planned
        arguments = schedule.arguments.copied_for_loops(_ARGUMENTS, **_SCRATCH)
        assert arguments and planned.pipeline and planned.chained
        self._arguments, self._pipeline, self._chained = arguments, planned.pipeline, arguments["chained"]
        self._values = v(planned.chained.first, STORED_AT_ONCE)
        self._offsets = v(planned.chained.first + STORED_AT_ONCE, STORE_OFFSETS)

    @property
    def regions(self) -> tuple[Region, ...]:
        return self._arguments.regions

    def load_arguments(self) -> Instructions:
        return self._arguments.loads[Use.LOOPS]

    def start(self) -> Items:
        """Find the next tile, if this one can start a chain."""
        code, d, context = Code(), self._whole_tile.d, self._context
        memory.ld_to_bytes(code, self._arguments.tensor("d"), d.element.bits)
        for lane_swapped in sorted({run.lane_swapped for run in d.runs}):
            row, column = context.output.lane_position(context.lane, lane_swapped)
            offset = column * symbol(self._arguments["ld_d"]) + row * d.size
            code.assign(self._offsets[lane_swapped], offset, "this lane's place in D")
        steps = (item for step in self._steps for item in step)
        setup = *code.finish(), memory.set_format(DESCRIPTOR, context.target.arch)
        return op.s_mov_b32(self._chained, 0), *self._unless_fit(), *setup, *steps, _UNCHAINED

    def _unless_fit(self) -> Instructions:
        """Branch past the start of a chain, unless this tile and the call's arguments allow one."""
        arguments, arithmetic, code = self._arguments, self._context.arithmetic, Code()
        count_whole_tiles(code, self._schedule.tiles, arguments["sharing"], arguments["whole_tiles"])
        iterations = symbol(K_TILE, SIZE_LIMIT)
        for test, left, right, note in (
            ("ge", NEXT_WHOLE, arguments["whole_tiles"], "does no whole tile follow?"),
            ("lg", iterations * self._tile[2], arguments["k"], "has K a tail?"),
            ("lt", iterations, self._pipeline.depth + 2, "may its loads have ended already?"),
            ("lg", iterations % self._pipeline.unroll, 0, "does it end within the unrolled loop?"),
            *(
                ("lt", x.rows, side, "is it at an edge?")
                for x, side in zip(OPERANDS, self._tile, strict=False)
            ),
        ):
            code.emit(f"s_cmp_{test}_u32", left, right, note=note)
            code.emit("s_cbranch_scc1", _UNCHAINED)
        for test_factor, name in ((arithmetic.test_one, "alpha"), (arithmetic.test_not_zero, "beta")):
            test_factor(code, arguments[name])
            code.emit("s_cbranch_scc1", _UNCHAINED)
        return code.finish()

    def test_ended(self) -> Instruction:
        return op.s_cmp_eq_u32(self._chained, 0, note="were the last loads empty?")

    def store_and_look_ahead(self) -> list[Items]:
        """Store a tile, and between its stores find the tile after the one that has been loaded."""
        arguments = self._arguments
        tensor = arguments.tensor("d")._replace(pointer=arguments["stored_d"])
        stores = self._whole_tile.stores(tensor, self._values, self._offsets)
        cuts = [len(stores) * share // _SHARES[-1] for share in _SHARES]
        parts = (tuple(self._whole_tile.d.spell_stores(stores[start:stop])) for start, stop in pairwise(cuts))
        restart = op.s_add_i32(FILLS_LEFT, FILLS_LEFT, K_TILE), op.s_sub_u32(ITERATIONS, K_TILE, 1)
        woven = (each for pair in zip(parts, (*self._steps, restart), strict=True) for each in pair)
        return [(op.s_mov_b64(tensor.pointer, arguments["this_d"]),), *woven]

    @cached_property
    def first_iteration(self) -> LoopBody:
        """The loop's first iteration, with products that start each sum afresh."""
        items, started = list[Item | TileProduct](), set[tuple[int, int]]()
        for item in self._loop.iterations[0].items:
            if isinstance(item, TileProduct) and (tiles := (item.left.tile, item.right.tile)) not in started:
                started.add(tiles)
                item = item._replace(onto=0)
            items.append(item)
        return LoopBody(items)

    @cached_property
    def _steps(self) -> tuple[Items, Items, Items]:
        """Note this tile's place, find the next tile, and point A and B at that."""
        return self._note_place(), self._schedule.find_own_tile(), (*self._inputs.move_to_tile, *self._link())

    def _note_place(self) -> Items:
        code, arguments, d = Code(), self._arguments, self._whole_tile.d
        place = arguments["this_d"]
        row, column = (
            symbol(x.first_row) + self._context.origin_in_tile(at) for at, x in enumerate(OPERANDS)
        )
        memory.add_product(
            code, place, arguments["d"], symbol(BATCH) * d.size, symbol(arguments["batch_stride_d"])
        )
        memory.add_product(code, place, place, column, symbol(arguments["ld_d"]))
        memory.add_product(code, place, place, row, d.size)
        for kept, coordinate in zip(arguments["this_tile"], _COORDINATES, strict=True):
            code.emit("s_mov_b32", kept, coordinate)
        code.emit("s_min_u32", scalars.WORKGROUP_ID, NEXT_WHOLE, symbol(arguments["whole_tiles"]) - 1)
        return *self._schedule.arguments.loads[Use.LOOPS], *code.finish()

    def _link(self) -> Items:
        """Take the tile that was found if it can follow. Otherwise go back to this one, as the last."""
        code, arguments, chained = Code(), self._arguments, self._chained
        end_if = partial(code.emit, "s_cselect_b32", chained, 0, chained, note="that ends the chain")
        code.emit("s_mov_b32", chained, 1)
        end_if()  # the lines are misaligned
        code.emit("s_cmp_ge_u32", NEXT_WHOLE, arguments["whole_tiles"])
        end_if()
        for operand, side in zip(OPERANDS, self._tile, strict=False):
            code.emit("s_cmp_lt_u32", operand.rows, side)
            end_if()
            code.emit("s_mov_b32", operand.rows, side)
        code.assign(NEXT_WHOLE, symbol(NEXT_WHOLE) + symbol(chained) * symbol(arguments["workgroups"]))
        code.emit("s_cmp_lg_u32", chained, 0)
        for operand in OPERANDS:
            code.emit("s_cselect_b32", operand.next_size, operand.descriptor[2], 0)
        for kept, coordinate in zip(arguments["this_tile"], _COORDINATES, strict=True):
            code.emit("s_cselect_b32", coordinate, coordinate, kept)
        return *self._loop.test_misaligned(), *code.finish()
