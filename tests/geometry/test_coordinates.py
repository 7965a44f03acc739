"""Every coordinate of every mapping, against the hardware's layouts as the ISA guide gives them."""

from collections import Counter
from contextlib import suppress
from functools import partial
from itertools import product
from math import gcd

import numpy as np
import pytest

from subtile.contract.kernel import Tiling
from subtile.contract.tiled import operand_layout, scale_layout
from subtile.geometry import Infeasible, plan
from subtile.geometry.local_read import Route
from subtile.target import ELEMENTS
from tests.geometry.drawn import random_geometry
from tests.kernels import random_solution, solution

CHOSEN = [
    solution("gfx950 bf16 bf16 TN 256x256x64 2x2"),
    solution("gfx950 bf16 bf16 NT 96x224x64 2x2"),
    solution("gfx950 fp8 f32 NT 64x128x128 1x2"),
    solution("gfx950 f16 f16 TN 128x64x128 2x1", read_a="2x2", read_b="1x1", local_read_b="1x2"),
    solution("gfx950 f16 f16 TN 128x128x64 2x2", subtile_count_a=2, subtile_stride_a=1),
    solution("gfx950 mxfp6,mxfp8 f32 TN 64x64x256 2x2", mfma=(32, 32, 64)),
    solution("gfx950 mxfp4 bf16 TN 48x64x256 1x2", tiled_b=True),
    solution("gfx950 mxfp4 bf16 TN 64x64x256 2x2", plain_scales=True),
    solution("gfx950 bf16 bf16 NT 48x560x128 1x7"),
    solution("gfx942 i8 i32 NT 128x96x64 2x3"),
    solution("gfx942 bf16 bf16 TN 128x64x64 1x1", source_swap=True),
    solution("gfx942 f16 f16 NN 8x8x128 2x2", mfma=(4, 4, 64)),
    solution("gfx950 f16 bf16 NT 128x8x4 2x1", mfma=(64, 4, 4), source_swap=True, tiled_b=True),
    solution("gfx90a f64 f64 NT 32x32x16 2x1"),
    solution("gfx1100 f16 f16 TN 128x128x32 2x2"),
    solution("gfx1151 i8 i32 NT 64x96x32 1x2", source_swap=True),
    solution("gfx1100 f32 f32 NN 32x16x8 2x1"),
    solution("gfx1201 bf16 bf16 NT 96x64x32 2x2"),
    solution("gfx1201 fp8 f32 TN 64x64x64 2x2", tiled_b=True),
    solution("gfx950 mxfp4,mxfp6 bf16 NT 64x96x256 2x2", scale_read_a="lds", scale_shape_a=(2, 1)),
    solution("gfx950 mxbf6,mxfp4 f32 NT 64x64x256 1x2", mfma=(32, 32, 64), waves_k=2, scale_read_b="lds"),
    solution("gfx942 f16 f16 TT 96x64x96 1x2", read_a="3x6", read_b="1x3", store_shape=(2, 2)),
    solution(
        "gfx1100 mxfp4,f16 f32 TN 32x16x256 2x1", scale_read_a="lds", load_width_a=4, load_shape_b=(1, 32)
    ),
]
OTHER_TARGETS = ("gfx90a", "gfx1100", "gfx1201")


def plans(seeds):
    for seed in seeds:
        with suppress(Infeasible):
            yield plan(random_solution(seed) if seed % 3 else random_solution(seed, OTHER_TARGETS, f64=True))
        with suppress(Infeasible):
            yield plan(random_geometry(seed))


def everywhere(check):
    """Runs a check on the chosen plans and on random ones; on many more of those in the slow set."""
    wide = [
        pytest.param(plans, range(first, first + 250), marks=pytest.mark.slow)
        for first in range(20, 1520, 250)
    ]

    @pytest.mark.parametrize(("source", "items"), [(partial(map, plan), CHOSEN), (plans, range(20)), *wide])
    def test(source, items):
        for planned in source(items):
            print(planned.solution.target, planned.solution.name)
            check(planned)

    return test


def lanes_of(planned):
    return np.arange(64 if planned.solution.target.startswith("gfx9") else 32)


def spread(value, lanes):
    return np.broadcast_to(value, lanes.shape)


def wave_along(planned, wave, axis):
    return divmod(wave, planned.solution.tuning.waves[0])[1 - axis]


def filled_image(planned, fill):
    """For each byte of LDS, the (line, column) of the tile that the loads put there."""
    held, lanes = np.full((fill.image.size, 2), -1), lanes_of(planned)
    for wave, load, byte in product(range(planned.waves), fill.loads(), range(fill.loaded)):
        address = fill.wave_address(wave) + load.address + fill.lane_address(lanes) + byte
        stored = spread(fill.stored_line(wave, lanes, load.line), lanes) < fill.image.lines
        assert stored.all() or (fill.overhangs(load) and not planned.pipeline)
        assert (held[address[stored]] == -1).all(), "two loads write the same bytes"
        line, column = (spread(each, lanes) for each in fill.source(wave, lanes, load.line, load.panel))
        held[address[stored]] = np.stack([line, column + byte], axis=-1)[stored]
    return held


@everywhere
def test_each_byte_is_loaded_exactly_once_to_where_the_image_says(planned):
    for operand in (x for x in (planned.a, planned.b) if x.lds):
        held, image = filled_image(planned, operand.lds.fill), operand.lds.fill.image
        lines, elements = (operand.rows, operand.tile_k)[:: 1 if operand.k_contiguous else -1]
        line, column = np.meshgrid(np.arange(lines), np.arange(elements * operand.element.bits // 8))
        is_padded = operand.element.bits == 6 and not operand.k_contiguous  # 16 rows to each 16 bytes
        place = column // 12 * 16 + column % 12 if is_padded else column
        assert (held[image.address(line, place)] == np.stack([line, column], axis=-1)).all()
        assert np.isin(held[:, 0], range(lines)).sum() == line.size


@everywhere
def test_a_load_has_the_pinned_shape_and_width(planned):
    for operand in (x for x in (planned.a, planned.b) if x.lds):
        fill, lanes = operand.lds.fill, lanes_of(planned)
        shape, width = (planned.solution.key(f"load_{key}_{operand.name}") for key in ("shape", "width"))
        assert width in (None, fill.loaded)
        for load in fill.loads() if shape else ():
            _, columns = fill.source(planned.waves - 1, lanes, load.line, load.panel)
            assert len(set(spread(columns, lanes))) == shape[operand.k_contiguous]


def read_addresses(operand, wave, wave_k, lanes, read):
    """As the kernel forms them: a base register and a constant."""
    local, image, bases = operand.lds.read, operand.lds.fill.image, operand.lds.bases
    line, column = local.lane_position(wave, lanes, wave_k)
    number, constant = bases.locate(read)
    base = bases.registers[number]
    assert constant >= 0
    if base.flips is None:
        return spread(image.address(line + base.line, column + base.column) + constant, lanes)
    return spread((image.address(line, column) ^ base.flips) + constant, lanes)


def fragment_items(operand, held, wave, wave_k, lanes, tile, step):
    """[lane, item of the fragment] -> (line, item of the line), after transposing or permuting."""
    local, bits = operand.lds.read, operand.element.bits
    grain = gcd(bits, 8)  # bits that always stay together
    pieces = []
    for read in local.reads(tile - tile % local.unit, step):
        addresses = read_addresses(operand, wave, wave_k, lanes, read)
        assert (addresses % (16 if read.width == 12 else read.width) == 0).all()
        offsets = np.arange(0, 8 * read.width, grain)
        piece = held[addresses[:, None] + offsets // 8] * [1, 8] + offsets[:, None] % 8 * [0, 1]
        if local.route is Route.TRANSPOSED:
            rows_of_16 = piece.reshape(4, -1, 16, bits // grain, 2)
            piece = rows_of_16.transpose(0, 2, 1, 3, 4).reshape(64, -1, 2)
        elif local.route is Route.PERMUTED:
            piece = piece[:, tile % local.unit * bits // grain :][:, : bits // grain]
        pieces.append(piece)
    items = np.concatenate(pieces, axis=1).reshape(len(lanes), -1, bits // grain, 2)
    assert (items == items[:, :, :1] + np.arange(0, bits, grain)[:, None] * [0, 1]).all()
    return items[:, :, 0] / [1, bits]


def result_row(planned, operand, row):
    """RDNA3 deals a result's rows to 2 groups of lanes in turn, and f64 to 4.

    The first operand's rows are fed in the order that makes each lane's results neighbours.
    """
    turns = 2 if planned.solution.target.startswith("gfx11") else 4 if operand.element.bits == 64 else 1
    is_first = operand.axis == planned.solution.tuning.source_swap
    return 16 // turns * (row % turns) + row // turns if is_first else row


def hardware_position(planned, operand, item):
    """The row, and the K within a step, that item number `item` of each lane is multiplied as."""
    op, depth, lanes = planned.mma.atom, planned.mma.depth, lanes_of(planned)
    if not op.on_matrix_unit and 1 in (op.m, op.n):  # a dot product: the lanes lie along one side
        return lanes % op.shape[operand.axis], spread(item, lanes)
    if not op.on_matrix_unit:
        return (lanes // 8 if operand.axis else lanes % 8), spread(item, lanes)
    rows = op.shape[operand.axis ^ planned.solution.tuning.source_swap]
    # On RDNA3 a lane holds all of K, and the upper half of the wave repeats the lower.
    groups = 1 if planned.solution.target.startswith("gfx11") else len(lanes) // max(op.m, op.n)
    group, per_lane = lanes // rows % groups, op.k // groups
    if op.mnemonic.endswith("f8f6f4") and operand.element.bits == 8:
        return lanes % rows, op.k // 2 * (item // 16) + 16 * group + item % 16
    # Narrow instructions of one step may take K in any order that A and B agree on. This is ours.
    return result_row(planned, operand, lanes % rows), depth * per_lane * group + item


@everywhere
def test_each_lane_reads_what_the_instruction_expects(planned):
    for operand in (x for x in (planned.a, planned.b) if x.lds):
        held, local = filled_image(planned, operand.lds.fill), operand.lds.read
        counts = local.waves, planned.solution.tuning.waves_k, operand.tiles, operand.steps
        for wave, wave_k, tile, step in product(*map(range, counts)):
            got = fragment_items(operand, held, wave, wave_k, lanes_of(planned), tile, step)
            for item in range(got.shape[1]):
                row, k = hardware_position(planned, operand, item)
                row = local.wave_row(wave) + local.tile_row(tile) + row * local.interleave
                k = k + (wave_k * operand.steps + step) * operand.lanes.step_k
                line, column = (row, k) if operand.k_contiguous else (k, row)
                assert (got[:, item] == np.stack([line, column], axis=-1)).all()


@everywhere
def test_direct_reads_find_what_the_host_packed(planned):
    k_total = 4 * 256 * planned.solution.tuning.tile[2]
    for operand, direct in ((x, d) for x in (planned.a, planned.b) for d in (x.direct, x.scales) if d):
        if direct.is_scale and operand.name == "b" and planned.solution.problem.plain_scales:
            host, ld = operand_layout(Tiling(1, 1, 1), operand.rows, k_total // 32), k_total // 32
        elif direct.is_scale:
            host, ld = scale_layout(operand.rows, k_total // 32), k_total // 32
        else:
            tiling = planned.info.tiling(operand.name) or Tiling(1, 1, 1)  # which is plain rows
            host, ld = operand_layout(tiling, operand.rows, k_total), k_total * direct.bits // 8
        wave, first_k = planned.solution.tuning.waves[operand.axis] - 1, 3 * planned.solution.tuning.tile[2]
        for lane in lanes_of(planned)[[0, 5, 21, -22, -1]].tolist():
            loaded = {}
            for fetch in direct.fetches():
                row, k = direct.lane_position(wave, lane, fetch.row)
                start = row // direct.group_rows * direct.group_rows * ld + direct.byte_in_group(
                    row % direct.group_rows, k
                )
                start += direct.byte_in_group(0, first_k + fetch.k) + fetch.byte
                loaded |= {4 * fetch.register + byte: start + byte for byte in range(fetch.width)}
            for tile, step in product(range(operand.tiles), range(operand.steps)):
                row, k = (int(each[lane]) for each in hardware_position(planned, operand, 0))
                if direct.is_scale and planned.mma.atom.takes_scales:
                    k = 32 * (lane // operand.lanes.rows)
                row += (wave * operand.tiles + tile) * operand.lanes.rows
                k += first_k + step * operand.lanes.step_k
                register, byte = direct.slot(tile, step)
                assert (
                    loaded[4 * register + byte] == host.offset(row, k // direct.k_per_item) * direct.bits // 8
                )


@everywhere
def test_scales_in_lds_are_those_that_direct_reads_find(planned):
    """The direct reads are checked against the host's packing above."""
    for operand in (x for x in (planned.a, planned.b) if x.scales and x.scales.fill):
        scales, lanes = operand.scales, lanes_of(planned)
        held, host = filled_image(planned, scales.fill), scale_layout(operand.rows, operand.tile_k // 32)
        waves = (
            range(operand.waves[operand.axis]),
            range(0, operand.tile_k, operand.tile_k // operand.waves[2]),
        )
        for wave, wave_k, fetch in product(*waves, scales.fetches()):
            row, k = (spread(each, lanes) for each in scales.lane_position(wave, lanes, fetch.row))
            addresses = scales.lds_address(row, wave_k + k) + scales.lds_address(0, fetch.k)
            assert (addresses % fetch.width == 0).all()
            for byte in range(fetch.width):
                found = held[addresses + byte] @ [operand.tile_k, 1]
                assert (found == host.offsets(row, (wave_k + k + fetch.k) // 32) + byte).all()


@everywhere
def test_the_stores_write_each_result_once(planned):
    output = planned.output
    lanes = range(4) if output.mma.splits_k_over_lanes else range(len(lanes_of(planned)))
    written = Counter()
    for subtile, run, lane in product(output.subtiles(), output.runs, lanes):
        row, column = output.lane_position(lane, run.lane_swapped)
        assert (row + run.row) % run.width == 0
        written.update((subtile.row + row + run.row + at, subtile.column + column) for at in range(run.width))
    assert written == Counter(product(*map(range, output.wave_shape)))
    width, size = planned.solution.tuning.store_width, ELEMENTS[planned.solution.problem.d].bits // 8
    assert width in (None, size * max(run.width for run in output.runs))
    firsts = [index for subtile in output.subtiles() for index in subtile.accumulators]
    assert sorted(firsts) == list(
        range(0, output.accumulators, 2 if planned.solution.problem.d == "f64" else 1)
    )
