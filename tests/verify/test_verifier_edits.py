"""Edits through the documented extension points: subtly wrong ones fail, and right ones pass."""

import pytest

from subtile.codegen.generator import Generator
from subtile.codegen.template_files import builtin_texts
from subtile.geometry import plan
from subtile.toolchain import build_code_object, listing
from subtile.verify import verify_kernel
from tests.kernels import solution

F32 = "gfx950 bf16 f32 TN 16x16x32 1x1"


def verdict(text, lines, reference=None, *, arguments=None, only=None, **keys):
    """`lines` work on `{x}`, with `{t}` as scratch and each argument by its name."""
    source = f"""
import numpy as np

def mine(context):
    given = {"context.arguments" if arguments else {}}
    for at, x in enumerate(context.values):
        named = {{name: each[at] if name == "other" else each for name, each in given.items()}}
        yield {lines!r}.replace("; ", "\\n").format(x=x, t=context.vgprs[0], **named)

mine.reference = {reference}
"""
    if arguments:
        keys["own_arguments"] = tuple((name, extent, "f32") for name, extent in arguments.items())
    kernel = solution(text, fragments=(("operation" if arguments else "epilogue", "f.py:mine"),), **keys)
    files = {"f.py": source}
    code = listing(Generator(builtin_texts(), files).render(kernel), kernel.target)
    return verify_kernel(
        plan(kernel).info, build_code_object(code, kernel.target), fragments=files, only=only
    )


THROUGH_F16 = "v_cvt_f16_f32 {x}, {x}; v_cvt_f32_f16 {x}, {x}"
LOSSES = {
    "through f16": (F32, THROUGH_F16, "all-bits", {"split_k": 4}),
    "through f16 on RDNA3": ("gfx1100 f16 f32 TN 16x16x32 1x1", THROUGH_F16, "all-bits", {"split_k": 4}),
    "the last bit": (F32, "v_and_b32 {x}, -2, {x}", "all-bits", {}),
    "the last bit, from fp4": ("gfx950 mxfp4 f32 TN 16x16x128 1x1", "v_and_b32 {x}, -2, {x}", "all-bits", {}),
    "i32 through f32": (
        "gfx942 i8 i32 TN 16x16x64 1x1",
        "v_cvt_f32_i32 {x}, {x}; v_cvt_i32_f32 {x}, {x}",
        "all-bits",
        {},
    ),
    "bf16 rounded twice": ("gfx942 bf16 bf16 TN 16x16x32 1x1", THROUGH_F16, "range-a", {}),
    "subnormals": (F32, "v_ldexp_f32 {x}, {x}, -4; v_ldexp_f32 {x}, {x}, 4", "range-a", {}),
    "the top binade": (F32, "v_mul_f32 {x}, 2.0, {x}; v_mul_f32 {x}, 0.5, {x}", "range-a", {}),
    "tiny results of i8": (
        "gfx942 i8 f32 TN 16x16x64 1x1",
        "v_ldexp_f32 {x}, {x}, -16; v_ldexp_f32 {x}, {x}, 16",
        "tiny",
        {},
    ),
    "huge results of fp8": (
        "gfx950 fp8 f32 TN 16x16x128 1x1",
        "v_ldexp_f32 {x}, {x}, 16; v_ldexp_f32 {x}, {x}, -16",
        "huge",
        {},
    ),
    "NaN": (F32, "v_max_f32 {x}, 0xff800000, {x}", "range-a", {}),
    "NaN from C alone": ("gfx942 i8 f16 TN 16x16x64 1x1", "v_max_f32 {x}, 0xff800000, {x}", "range-b", {}),
    "infinities": (F32, "v_fma_f32 {x}, 0, {x}, {x}", "range-a", {}),
}


@pytest.mark.parametrize("loss", LOSSES)
def test_a_fragment_that_loses_bits_range_or_special_values_fails(loss):
    text, lines, problem, keys = LOSSES[loss]
    assert "are wrong" in verdict(text, lines, only=problem, **keys).message
    assert verdict(text, "v_mov_b32 {x}, {x}", only=problem, **keys).passed


def test_a_relu_must_keep_nan_if_its_reference_does():
    losing = "v_max_f32 {x}, 0.0, {x}"
    assert "not nan" in verdict(F32, losing, "lambda x: np.maximum(x, 0)", only="range-a").message
    assert verdict(F32, losing, "lambda x: np.fmax(x, 0)", only="range-a").passed


def test_a_reference_that_overflows_to_nan_demands_nothing_there():
    assert verdict(F32, "v_mov_b32 {x}, {x}", "lambda x: x + 0 * (x * x)", only="range-a").passed


AFFINE = "lambda x, gain, shift: x * gain + shift"
SCALARS = {"gain": "scalar", "shift": "scalar"}


@pytest.mark.parametrize(
    "lines",
    [
        "v_mul_f32 {x}, {shift}, {x}; v_add_f32 {x}, {gain}, {x}",
        "v_mul_f32 {x}, |{gain}|, {x}; v_add_f32 {x}, {shift}, {x}",
        "v_mul_f32 {x}, 1.5, {x}; v_add_f32 {x}, {shift}, {x}",
        "v_cvt_f16_f32 {t}, {gain}; v_cvt_f32_f16 {t}, {t}; v_fma_f32 {x}, {t}, {x}, {shift}",
    ],
    ids=["exchanged", "no sign", "a constant", "rounded"],
)
def test_an_operation_that_misuses_a_scalar_fails(lines):
    assert "are wrong" in verdict(F32, lines, AFFINE, arguments=SCALARS).message


def test_an_operation_may_fuse_what_its_reference_rounds_twice():
    reference, arguments = "lambda x, gain, other: x * gain + other", {"gain": "scalar", "other": "matrix"}
    result = verdict(F32, "v_fma_f32 {x}, {gain}, {x}, {other}", reference, arguments=arguments)
    assert result.passed, result.message


@pytest.mark.parametrize("bits", [12, 16])
def test_a_template_that_wraps_its_offset_along_k_fails(bits):
    templates, name = builtin_texts(), "global_read/base.s.j2"
    wrapping = f"  s_and_b32 {{{{ load.soffset }}}}, {{{{ load.soffset }}}}, {2**bits - 1}\n"
    before, condition, after = templates[name].partition("{% if load.to_lds %}\n")
    kernel = solution("gfx950 bf16 f32 TN 64x64x64 2x2")
    rendered = Generator(templates | {name: before + condition + wrapping + after}, {}).render(kernel)
    code_object = build_code_object(listing(rendered, kernel.target), kernel.target)
    assert verify_kernel(plan(kernel).info, code_object).failed_problem == "long-k"


@pytest.mark.parametrize(
    ("rows", "columns", "problem"),
    [((1500, 1501), (0, 9), "tall"), ((0, 9), (1200, 1201), "wide"), ((77, 78), (130, 131), "grid")],
)
def test_one_wrong_row_or_column_between_the_first_tile_and_the_last_fails(rows, columns, problem):
    inside = "({1} > {2}) & ({2} >= {0})"
    where = f"{inside.format(*rows, 'rows')} & {inside.format(*columns, 'columns')}"
    result = verdict(F32, "", f"lambda x, rows, columns: x + ({where})", arguments={"unused": "scalar"})
    assert result.failed_problem == problem
