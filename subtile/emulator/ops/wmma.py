"""CDNA5's WMMA, with the layouts and scales of 7.12 in its ISA guide."""

import functools
from collections.abc import Callable

from subtile.emulator.faults import Unmodelled
from subtile.emulator.operation import Operation, Role, Slot
from subtile.emulator.ops.matrix_layout import MatrixLayout
from subtile.emulator.ops.mfma import bind_matrix, wmma_formats
from subtile.emulator.records import EMPTY, BitField, slot
from subtile.emulator.syntax import Operand, Statement

_FORMATS = {"FP8": "e4m3", "BF8": "e5m2", "FP6": "e2m3", "BF6": "e3m2", "FP4": "e2m1"}
_RUN_LENGTHS = {"e4m3": 16, "e5m2": 16, "e2m3": 32, "e3m2": 32, "e2m1": 32}
_SCALE_FORMATS = {"E8": "e8m0", "E5M3": "e5m3", "E4M3": "e4m3"}

# The result's type, the depth, the inputs' type, and passes of four cycles.
_UNSCALED = [
    ("f32", 4, "f32", 4),
    *((result, 32, inputs, 2) for inputs in ("f16", "bf16") for result in ("f32", inputs)),
    ("i32", 64, "iu8", 4),
    *(
        (result, depth, f"{a}_{b}", depth // 64)
        for result in ("f32", "f16")
        for depth in (64, 128)
        for a in ("fp8", "bf8")
        for b in ("fp8", "bf8")
    ),
]
_layout = functools.partial(MatrixLayout, 16, blocks=1, wave_size=32, result_run=8)


def _unscaled(result: str, depth: int, inputs: str, passes: int, statement: Statement) -> Operation:
    if inputs == "iu8" and "neg_lo" in statement.modifiers and statement.modifiers["neg_lo"].endswith(",1]"):
        raise Unmodelled("a negated integer C")
    layout = _layout(
        depth=depth,
        formats=wmma_formats(inputs, statement),
        result=result,
        run_lengths=(min(depth // 2, 8),) * 2,
        saturates=result == "i32" and statement.flag("clamp"),
    )
    return bind_matrix(statement, layout, "wmma", passes)


def _choices(statement: Statement, modifier: str, default: str) -> list[str]:
    """Give the last word of a modifier's value, for A and for B."""
    return [statement.word(f"matrix_{side}_{modifier}", default).rpartition("_")[2] for side in "ab"]


def _scale(operand: Operand, block: int, half: str) -> Slot:
    if operand.is_vector and len(operand.registers) != 32 // block:
        raise Unmodelled("this kind of operand")
    if not operand.registers and operand.constant != 0:
        raise Unmodelled("a constant scale other than 0, which means 1")
    return slot(operand, Role.READ, 0, BitField(16 * (half == "ROW1"), 0))


def _f8f6f4(is_tall: bool, block: int, statement: Statement) -> Operation:
    formats = tuple(_FORMATS[name] for name in _choices(statement, "fmt", "FP4" if is_tall else "FP8"))
    scale_formats = tuple(_SCALE_FORMATS[name] for name in _choices(statement, "scale_fmt", "E8"))
    is_fp4 = formats == ("e2m1", "e2m1")
    if any(
        scale != "e8m0" and form != "e2m1" for form, scale in zip(formats, scale_formats, strict=True)
    ) or (is_fp4 and scale_formats[0] != scale_formats[1]):
        raise Unmodelled("these formats of scales, which the guide does not allow")
    d, *sources = statement.operands
    halves = _choices(statement, "scale", "ROW0")
    if is_tall and (halves[0] != "ROW0" or any(_overlaps_in_part(d, each) for each in sources)):
        raise Unmodelled("a choice of lanes for 32 rows of scales, or a source that overlaps the result")
    scales = [_scale(each, block, half) for each, half in zip(sources[3:], halves, strict=False)]
    layout = _layout(
        depth=128,
        formats=formats,
        result="f32",
        run_lengths=tuple(_RUN_LENGTHS[form] for form in formats),
        scale_block=block,
        scale_formats=scale_formats,
        is_tall=is_tall,
    )
    return bind_matrix(
        statement, layout, "wmma", 1 if is_fp4 and not is_tall else 2, scales or (EMPTY, EMPTY)
    )


def _overlaps_in_part(d: Operand, source: Operand) -> bool:
    return source.registers != d.registers and not set(source.registers).isdisjoint(d.registers)


BINDERS: dict[str, Callable[[Statement], Operation]] = {
    **{f"v_wmma_{row[0]}_16x16x{row[1]}_{row[2]}": functools.partial(_unscaled, *row) for row in _UNSCALED},
    **{
        f"v_wmma_{prefix}f32_{shape}": functools.partial(_f8f6f4, shape.startswith("32"), block)
        for prefix, block in (("", 0), ("scale_", 32), ("scale16_", 16))
        for shape in ("16x16x128_f8f6f4", "32x16x128_f4")
    },
}
