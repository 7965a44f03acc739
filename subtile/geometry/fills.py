"""Lays out an operand's image in LDS, and shares out the loads that fill it."""

from math import prod

from subtile.contract.tuning import STRIDED
from subtile.geometry.arithmetic import power_of_two_factor
from subtile.geometry.global_read import GlobalRead, share_loads
from subtile.geometry.image import Image
from subtile.geometry.infeasible import Infeasible
from subtile.geometry.local_read import LocalRead, image_bits, padded, without_conflicts
from subtile.geometry.operand import OperandPath
from subtile.geometry.pins import Pins
from subtile.geometry.subtiles import Subtiles
from subtile.geometry.tensor_read import TensorRead
from subtile.target import TARGETS

NARROWEST_PANEL = 64  # half a cache line
WIDEST_PANEL = 256  # one row of LDS banks


def tensor_fill(target: str, operand: OperandPath, read: LocalRead) -> GlobalRead:
    lines = operand.rows if operand.k_contiguous else operand.tile_k
    image = padded(TARGETS[target], read, Image(lines, 1, _line_bytes(operand)))
    return TensorRead.of(image, prod(operand.waves), operand.arch.wave_size)


def lane_fill(
    target: str, operand: OperandPath, pins: Pins, subtiles: Subtiles, read: LocalRead
) -> GlobalRead:
    """Cut the tile into panels, and share out their loads.

    A block's side along memory's lines sets the width of a panel, and so the shape of a load. Its other
    side is MMA tiles whose lines alternate, so that each load feeds them all.
    """
    lanes, bits = operand.lanes, image_bits(operand.bits, operand.k_contiguous)
    order = 1 if operand.k_contiguous else -1
    lines, line_bytes = operand.rows if operand.k_contiguous else operand.tile_k, _line_bytes(operand)
    (woven, along), depth = subtiles.shape[::order], operand.tile_k // subtiles.mma_grid[1]
    tile_lines, tile_length = (lanes.rows, depth)[::order]
    has_shape, read_bytes = pins.read not in (None, STRIDED), read.reads(0, 0)[0].width
    if operand.k_contiguous:
        block_bytes = max(1 << (lanes.step_k * bits // 8 - 1).bit_length(), NARROWEST_PANEL) * along
    else:
        block_bytes = along * (lanes.rows * bits if has_shape else 16 * max(bits, 8)) // 8
    width, chunk = _panel(operand, pins, max(block_bytes & -block_bytes, read_bytes))
    if width < read_bytes:
        rule = f"a load must take at least the {read_bytes} bytes of a line that one LDS read does"
        raise Infeasible(f"load_shape_{operand.name}", rule, "auto")
    image = Image(lines, line_bytes // width, width, woven, tile_lines if woven > 1 else 1)
    image = without_conflicts(TARGETS[target], read, image)
    takes_turns = subtiles.round_rows < subtiles.mma_grid[0]
    round_lines, waves = subtiles.round_rows * lanes.rows if takes_turns else None, prod(operand.waves)
    fill = share_loads(image, waves, operand.arch.wave_size, chunk, round_lines)
    if fill is None:
        rule = f"{round_lines} rows are too few to give each of {waves} waves a whole load"
        raise Infeasible(f"subtile_stride_{operand.name}", rule, str(subtiles.mma_grid[0] // subtiles.strips))
    block_panels = along * tile_length * bits // 8 // width if has_shape and along > 2 else 0
    return fill._replace(loaded=chunk * operand.bits // bits, block_panels=block_panels)


def _line_bytes(operand: OperandPath) -> int:
    length = operand.tile_k if operand.k_contiguous else operand.rows
    return length * image_bits(operand.bits, operand.k_contiguous) // 8


def _panel(operand: OperandPath, pins: Pins, block_bytes: int) -> tuple[int, int]:
    """Find the bytes of a line that one load takes: those of the whole wave, and those of one lane."""
    name, wave_size, line = operand.name, operand.arch.wave_size, _line_bytes(operand)
    is_padded = image_bits(operand.bits, operand.k_contiguous) != operand.bits
    by_width = {12: 16} if is_padded else {size: size for size in (4, 8, 16) if line % size == 0}
    if not by_width:
        raise Infeasible(
            "tile", f"lines of {name.upper()} are loaded in dwords, and this one has {line} bytes"
        )
    if pins.load_width not in (None, *by_width):
        rule = f"a lane can load {' or '.join(map(str, by_width))} bytes of these lines"
        raise Infeasible(f"load_width_{name}", rule, str(max(by_width)))
    if pins.load_shape is None:
        chunk = by_width[pins.load_width or max(by_width)]
        width = power_of_two_factor(line, min(max(block_bytes, chunk), WIDEST_PANEL, wave_size * chunk))
        return width, chunk
    if prod(pins.load_shape) != wave_size:
        raise Infeasible(
            f"load_shape_{name}", f"its sides must multiply to a wave's {wave_size} lanes", "auto"
        )
    lanes = pins.load_shape[operand.k_contiguous]
    allowed = [by_width[pins.load_width]] if pins.load_width else by_width.values()
    if not (fitting := [chunk for chunk in allowed if line % (lanes * chunk) == 0]):
        rule = f"{lanes} lanes of {min(allowed)} bytes must divide the {line} bytes of a line of the tile"
        raise Infeasible(f"load_shape_{name}", rule, "auto")
    return lanes * max(fitting), max(fitting)
