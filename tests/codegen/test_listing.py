"""Registers have names, labels have scopes, and arguments cannot land on other registers."""

import re
from pathlib import Path

import pytest

from subtile.codegen.arguments import Arguments
from subtile.codegen.generator import Generator
from subtile.codegen.template_files import builtin_texts
from subtile.contract import signature
from subtile.contract.arguments import argument, lay_out
from subtile.geometry import plan
from subtile.geometry.register_map import RegisterOverlap
from subtile.spec import load_spec
from subtile.toolchain import build_code_object, listing
from subtile.verify import verify_kernel
from tests.assurance.subjects import REPRESENTATIVE
from tests.kernels import generator, solution


@pytest.mark.parametrize("solution", REPRESENTATIVE, ids=lambda solution: solution.name)
def test_a_named_listing_spells_no_scalar_or_accumulator_by_number(solution):
    kernel = Generator(builtin_texts(), {}).render(solution, named=True)[0]
    code = [line.partition("//")[0] for line in kernel.code[kernel.code.index(".set") :].splitlines()]
    numbered = [line for line in code if re.search(r"\b[sav]\[?\d", line) and "s_load" not in line]
    assert not numbered
    assert any(line.startswith(".set k_end, ") for line in code)


def test_a_fragment_with_labels_can_stand_twice():
    templates = builtin_texts()
    store = "{{ d.store_values }}"
    templates["epilogue.s.j2"] = templates["epilogue.s.j2"].replace(store, f"{store}\n{store}")
    code = Generator(templates, {}).render(REPRESENTATIVE[0])[0].code
    labels = re.findall(r"^(\.L\w+):", code, re.MULTILINE)
    assert len(set(labels)) == len(labels)
    assert len([label for label in labels if label.startswith(".Lstored")]) == 2
    assert all(re.search(rf"branch\w* {label}\b", code) for label in labels if label.startswith(".Lstored"))


def test_more_arguments_than_registers_are_refused():
    extra = [argument(f"extra_{number}", "pointer") for number in range(40)]
    with pytest.raises(RegisterOverlap):
        Arguments(lay_out([*signature.arguments(REPRESENTATIVE[0]), *extra]))


@pytest.mark.parametrize("text", ["gfx942 bf16 f32 NT 32x32x32 2x1", "gfx950 mxfp4 bf16 TN 32x32x256 1x1"])
def test_a_second_tile_starts_from_the_same_arguments(text):
    """The first time round the kernel has no rows to store, so the second alone gives the result."""
    templates, chosen = builtin_texts(), solution(text, bias="f32")
    templates["plain.s.j2"] = templates["kernel.s.j2"]
    templates["kernel.s.j2"] = """{% extends "plain.s.j2" %}
        {% block tile %}
          s_mov_b32 s20, 0
        .Lagain:
        {{ super() }}
          s_barrier
          s_xor_b32 s20, s20, 1
          s_cbranch_scc1 .Lagain
        {% endblock %}
        {% block deliver %}
          s_mul_i32 s17, s17, s20
        {{ super() }}
        {% endblock %}"""
    code = listing(Generator(templates, {}).render(chosen), chosen.target)
    verdict = verify_kernel(plan(chosen).info, build_code_object(code, chosen.target))
    assert verdict.passed, verdict.message


def test_the_tour_shows_its_kernels_main_loop():
    tour = (Path(__file__).parents[2] / "docs/tour.md").read_text()
    spec, loop = re.findall(r"(?s)```(?:yaml|asm)\n(.*?)```", tour)
    [kernel] = load_spec(spec.encode(), "tour.yaml").solutions
    assert kernel.name in tour
    assert loop.startswith(".Lmain_loop:") and loop.rstrip() in generator().render(kernel, named=True)[0].code
