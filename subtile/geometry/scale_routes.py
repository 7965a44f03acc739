"""Chooses how an operand's swizzled scales reach the multiplier: straight from memory, or through LDS."""

from math import prod

from subtile.contract.keys import spell
from subtile.contract.tiled import SCALE_TILE_BLOCKS
from subtile.contract.tuning import DIRECT, THROUGH_LDS
from subtile.geometry.direct_read import DirectRead
from subtile.geometry.global_read import GlobalRead, share_loads
from subtile.geometry.image import Image
from subtile.geometry.infeasible import Infeasible
from subtile.geometry.operand import OperandPath
from subtile.geometry.pins import Pins
from subtile.geometry.tensor_read import TensorRead

SCALE_SHAPES = ((1, 1), (2, 1), (2, 2))  # whose bytes are neighbours in `scale_layout`


def route_scales(operand: OperandPath, pins: Pins, has_wave: bool) -> DirectRead | None:
    """Give the operand's scales the pinned shape and route. With a wave to load them, they prefer LDS."""
    read, name = operand.scales, operand.name
    if read is None or not read.is_swizzled:
        if pins.scale_shape or pins.scale_read == THROUGH_LDS:
            key = "scale_shape" if pins.scale_shape else "scale_read"
            raise Infeasible(
                f"{key}_{name}", "it is for an MX type or NVFP4 whose scales are swizzled", "auto"
            )
        return read
    shapes = SCALE_SHAPES[: SCALE_SHAPES.index(read.packing) + 1]
    if pins.scale_shape not in (None, *shapes):
        rule = f"with this instruction and tile, a register holds {' or '.join(map(spell, shapes))} scales"
        raise Infeasible(f"scale_shape_{name}", rule, spell(read.packing))
    read = read._replace(packing=pins.scale_shape or read.packing)
    obstacle = _why_not_through_lds(operand, read)
    if pins.scale_read == THROUGH_LDS and obstacle:
        raise Infeasible(f"scale_read_{name}", obstacle, DIRECT)
    prefers_lds = has_wave and not obstacle and read.row_multiple == read.group_rows
    if (pins.scale_read or (THROUGH_LDS if prefers_lds else DIRECT)) == THROUGH_LDS:
        return read._replace(fill=_scale_fill(operand, read))
    return read


def _why_not_through_lds(operand: OperandPath, read: DirectRead) -> str | None:
    wave_k, tile_k = operand.steps * operand.lanes.step_k, SCALE_TILE_BLOCKS * read.k_per_item
    if operand.lds is None:
        return "scales pass through LDS only if their operand does"
    if operand.rows % read.group_rows or operand.tile_k % tile_k:
        return f"the tile must hold whole tiles of scales: {read.group_rows} rows by {tile_k} of K"
    return (
        f"a wave's K must divide {tile_k} or be a multiple of it"
        if wave_k % tile_k and tile_k % wave_k
        else None
    )


def _scale_fill(operand: OperandPath, read: DirectRead) -> GlobalRead:
    """Copy the scales as they lie, which no bank rule minds. A line is those of one group of rows."""
    assert operand.lds
    own, lines = operand.lds.fill, operand.rows // read.group_rows
    line_bytes = read.group_rows * operand.tile_k // read.k_per_item
    if operand.lds.by_descriptor:
        return TensorRead.of(Image(lines, 1, line_bytes), prod(operand.waves), own.wave_size)
    width = min(read.group_rows * SCALE_TILE_BLOCKS, own.piece_bytes)
    fill = share_loads(
        Image(lines, line_bytes // width, width), prod(operand.waves), own.wave_size, own.chunk
    )
    assert fill
    return fill
