"""Registers have names, labels have scopes, and arguments cannot land on other registers."""

import re

import pytest

from subtile.codegen import Generator
from subtile.codegen.scalars import Arguments
from subtile.contract import abi
from subtile.contract.arguments import argument, lay_out
from subtile.geometry.register_map import RegisterOverlap
from tests.assurance.subjects import REPRESENTATIVE
from tests.kernels import template_texts


@pytest.mark.parametrize("solution", REPRESENTATIVE, ids=lambda solution: solution.name)
def test_a_named_listing_spells_no_scalar_or_accumulator_by_number(solution):
    kernel = Generator(template_texts(), {}).render(solution, named=True)[0]
    code = [line.partition("//")[0] for line in kernel.code.splitlines()]
    numbered = [line for line in code if re.search(r"\b[sav]\[?\d", line) and "s_load" not in line]
    assert not numbered
    assert any(line.startswith(".set k_end, ") for line in code)


def test_a_fragment_with_labels_can_stand_twice():
    templates = template_texts()
    store = "{{ results.store }}"
    templates["epilogue.s.j2"] = templates["epilogue.s.j2"].replace(store, f"{store}\n{store}")
    code = Generator(templates, {}).render(REPRESENTATIVE[0])[0].code
    labels = re.findall(r"^(\.L\w+):", code, re.MULTILINE)
    assert len(set(labels)) == len(labels)
    assert len([label for label in labels if label.startswith(".Lstored")]) == 2
    assert all(re.search(rf"branch\w* {label}\b", code) for label in labels if label.startswith(".Lstored"))


def test_more_arguments_than_registers_are_refused():
    extra = [argument(f"extra_{number}", "pointer") for number in range(40)]
    with pytest.raises(RegisterOverlap):
        Arguments(lay_out([*abi.arguments(REPRESENTATIVE[0]), *extra]))
