"""Chooses each operand's path from memory to the multiplier, or checks the one that a spec pins."""

from dataclasses import replace
from math import lcm, prod
from typing import NamedTuple

from subtile.base import memo
from subtile.base.rounding import ceil_div
from subtile.contract.schedules import schedule_of
from subtile.contract.solution import Solution
from subtile.contract.tuning import DIRECT, STRIDED, THROUGH_LDS
from subtile.geometry.arithmetic import LANE_BYTES, power_of_two_factor
from subtile.geometry.direct_read import plain_operand, tiled_operand
from subtile.geometry.fills import NARROWEST_PANEL, lane_fill, tensor_fill
from subtile.geometry.formats import Formats, WaveTile
from subtile.geometry.infeasible import Infeasible
from subtile.geometry.local_read import LocalRead, Route, choose_route, image_bits
from subtile.geometry.mma import Mma
from subtile.geometry.operand import LdsRoute, Operand, OperandPath
from subtile.geometry.pins import Pins
from subtile.geometry.pipeline import buffer_bytes
from subtile.geometry.scale_routes import route_scales
from subtile.geometry.subtiles import Subtiles, choose_shape, one_strip, sides_of, spread_strips
from subtile.geometry.tensor_read import TensorRead
from subtile.target import ELEMENTS, TARGETS
from subtile.target.copy import TENSOR

MOST_INTERLEAVED = 8  # tiles: as many results as one store takes


class Interleave(NamedTuple):
    """The MMA tiles whose rows should alternate, so that a lane's results are neighbours."""

    wanted: int
    pinned: bool


def plan_operands(solution: Solution, mma: Mma, formats: Formats) -> tuple[Operand, Operand]:
    """Fill LDS with tensor loads where they can, and otherwise lane by lane."""
    if tensors := _tensor_loads(solution, formats):
        a, b = _with_waves_shared([_plan_operand(solution, mma, formats, axis, tensors) for axis in (0, 1)])
        if buffer_bytes(a, b) <= TARGETS[solution.target].lds_bytes:  # padding and all
            return a, b
    return _plan_operand(solution, mma, formats, 0), _plan_operand(solution, mma, formats, 1)


def _is_k_contiguous(solution: Solution, formats: Formats, axis: int) -> bool:
    return formats[axis].tiled or solution.problem.layout[axis] == "TN"[axis]


def _tensor_loads(solution: Solution, formats: Formats) -> int:
    """Count the descriptors that each operand in LDS may have, since each takes a wave. 0 rules them out."""
    if not any(copy.by_descriptor for copy in TARGETS[solution.target].copies):
        return 0
    in_lds = [axis for axis in (0, 1) if not formats[axis].tiled and Pins.of(solution, axis).read != DIRECT]
    count = min(2, prod(solution.tuning.wave_group) // max(1, len(in_lds)))
    for axis in in_lds:
        pins, bits = Pins.of(solution, axis), formats[axis].storage.bits
        if (
            pins.shape_lanes
            or (pins.scale_read == THROUGH_LDS and count < 2)
            or (axis == 1 and schedule_of(solution).is_indexed)
            or image_bits(bits, _is_k_contiguous(solution, formats, axis)) != bits
        ):
            return 0
    return count


def _with_waves_shared(operands: list[Operand]) -> list[Operand]:
    """Give each image of scales one wave, and share the others between the images of A and B."""
    images = sum(bool(each.lds) for each in operands)
    waves = prod(operands[0].waves) - sum(len(each.fills[1:]) for each in operands)
    for axis, operand in enumerate(operands):
        if operand.lds and isinstance(fill := operand.lds.fill, TensorRead):
            own = ceil_div(waves, images)
            operands[axis] = replace(operand, lds=operand.lds._replace(fill=fill.shared_by(own)))
            waves, images = waves - own, images - 1
    return operands


def _plan_operand(solution: Solution, mma: Mma, formats: Formats, axis: int, tensors: int = 0) -> Operand:
    name, own, tuning = "ab"[axis], formats[axis], solution.tuning
    pins, k_contiguous = Pins.of(solution, axis), _is_k_contiguous(solution, formats, axis)
    if own.tiled or pins.read == DIRECT:
        _check_direct(name, pins, k_contiguous, mma)
    path = OperandPath(
        arch=TARGETS[solution.target].arch,
        name=name,
        bits=own.storage.bits,
        decoding=own.decoding,
        k_contiguous=k_contiguous,
        rows=tuning.tile[axis],
        tile_k=tuning.tile[2],
        waves=tuning.wave_group,
        lanes=(mma.a, mma.b)[axis]._replace(register_bits=own.loaded_bits),
    )
    other_tiles = tuning.tile[1 - axis] // (tuning.waves[1 - axis] * mma.shape[1 - axis])
    tile = WaveTile(axis, (mma.a, mma.b)[axis], path.tiles, path.steps, mma.result, mma.depth, other_tiles)
    widen_stores = axis == 0 and not mma.result.item_row and not mma.atom.takes_scales
    store_run = 8 * LANE_BYTES // max(16, ELEMENTS[solution.problem.d].bits) if widen_stores else 1
    interleave = Interleave((tuning.store_shape or (store_run, store_run))[axis], bool(tuning.store_shape))
    path = _route(solution.target, path, tile, pins, (own.tiled, own.alternating), interleave, tensors)
    if interleave.pinned and path.interleave != interleave.wanted:
        raise Infeasible("store_shape", _why_not_interleaved(path), "auto")
    return Operand.of(path, own)


def _check_direct(name: str, pins: Pins, k_contiguous: bool, mma: Mma) -> None:
    for key in Pins._fields[Pins._fields.index("read") :]:
        if getattr(pins, key) is not None and (key, pins.read) != ("read", DIRECT):
            rule = f"{name.upper()} goes straight to registers, so it has no subtiles"
            raise Infeasible(f"{key}_{name}", rule, "auto")
    if not k_contiguous:
        rule = f"{DIRECT} is for an operand whose K is contiguous in this layout"
        raise Infeasible(f"read_{name}", rule, STRIDED)
    if not mma.atom.on_matrix_unit:
        rule = f"{DIRECT} is for matrix instructions, not for the vector ALU"
        raise Infeasible(f"read_{name}", rule, "auto")


def _why_not_interleaved(operand: OperandPath) -> str:
    side = "MN"[operand.axis]
    if operand.scales or not operand.lds or operand.lds.read.route is Route.TRANSPOSED:
        return f"{side} must be 1, as {operand.name.upper()} has scales, skips LDS or has transposed reads"
    return f"{side} must be a power of two up to 8 that divides a wave's {operand.tiles} MMA tiles"


@memo.per_piece
def _route(
    target: str,
    operand: OperandPath,
    tile: WaveTile,
    pins: Pins,
    order: tuple[bool, bool],
    interleave: Interleave,
    tensors: int,
) -> OperandPath:
    tiled, alternating = order
    operand = replace(operand, scales=operand.decoding.scales(tile), scratch=operand.decoding.scratch(tile))
    if tiled or pins.read == DIRECT:
        direct = (tiled_operand if tiled else plain_operand)(operand.lanes, operand.tiles, operand.steps)
        operand = replace(operand, direct=direct._replace(tag=pins.read_tag or DIRECT))
    else:
        global_subtiles, local_subtiles = _subtiles(operand, pins, tile.depth)
        read = _local_read(target, operand, pins, interleave)._replace(alternating=alternating)
        if tensors:
            fill = tensor_fill(target, operand, read)
            global_subtiles = global_subtiles._replace(tag=TENSOR.name)
        else:
            fill = lane_fill(target, operand, pins, global_subtiles, read)
        at_a_stretch = 1 if pins.local_read in (None, STRIDED) else local_subtiles.shape[0]
        route = LdsRoute(global_subtiles, local_subtiles, fill, read, lcm(read.unit, at_a_stretch))
        operand = replace(operand, lds=route)
    return replace(operand, scales=route_scales(operand, pins, has_wave=tensors > 1))


def _subtiles(operand: OperandPath, pins: Pins, depth: int) -> tuple[Subtiles, Subtiles]:
    name, lanes = operand.name, operand.lanes
    grid = operand.rows // lanes.rows, operand.tile_k // lanes.step_k * depth
    tile_bytes = lanes.rows * lanes.step_k // depth * operand.bits // 8
    if operand.k_contiguous:
        short_steps = lanes.step_k * operand.bits < 8 * 2 * NARROWEST_PANEL
        paired = lanes.step_k < operand.decoding.k_block and operand.steps % 2 == 0
        derived = "1x2" if short_steps and grid[1] % 2 == 0 else "1x1", "1x2" if paired else "1x1"
    else:
        derived = STRIDED, STRIDED

    def subtiles(shape: str, tag: str | None) -> Subtiles:
        stock = shape if operand.k_contiguous else STRIDED
        return Subtiles(tag or stock, sides_of(shape), grid, tile_bytes)

    of_wave = operand.tiles, operand.steps
    blocks = subtiles(choose_shape(f"read_{name}", pins.read, derived[0], grid, "the tile's"), pins.read_tag)
    local = choose_shape(f"local_read_{name}", pins.local_read, derived[1], of_wave, "a wave's")
    strips = pins.subtile_count, pins.subtile_stride
    if operand.k_contiguous:
        blocks = spread_strips(name, blocks, operand.waves[operand.axis], *strips)
    else:
        blocks = one_strip(name, blocks, *strips)
    return blocks, subtiles(local, pins.local_read_tag)


def _local_read(target: str, operand: OperandPath, pins: Pins, interleave: Interleave) -> LocalRead:
    bits, lanes, name = operand.bits, operand.lanes, operand.name
    route, transposing = choose_route(TARGETS[target], lanes, bits, operand.k_contiguous)
    if route is Route.PERMUTED and bits < 8:
        rule = f"{bits} bits with K strided need a transposed read, and 16 neighbouring K in a lane"
        raise Infeasible("layout", rule, "TN")
    if operand.scales or route is Route.TRANSPOSED:  # scales are loaded for rows in their own order
        wanted = 1
    elif route is Route.PERMUTED and not interleave.pinned:
        wanted = 2 if lanes.rows == 32 else 4
    else:
        wanted = min(interleave.wanted, MOST_INTERLEAVED)
    along_rows = operand.waves[operand.axis], operand.tiles, power_of_two_factor(operand.tiles, wanted)
    along_k = operand.steps, operand.waves[2], pins.local_read_width or LANE_BYTES
    read = LocalRead(route, lanes, bits, operand.k_contiguous, *along_rows, *along_k, transposing)
    if pins.local_read_width not in (None, width := read.reads(0, 0)[0].width):
        choice = f"a power of two up to {width}" if route is Route.ROWS else str(width)
        raise Infeasible(f"local_read_width_{name}", f"a lane's read takes {choice} bytes here", str(width))
    return read
