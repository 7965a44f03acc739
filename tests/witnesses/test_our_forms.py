"""Each form in the shipped kernels has a witness that fails if it is misread, or is listed."""

import functools
import re
from pathlib import Path

import pytest

from subtile.emulator import instructions
from subtile.spec import load_spec
from tests.emulator.harness import build
from tests.kernels import generator
from tests.witnesses.catalogue import WITNESSES
from tests.witnesses.forms import catches, fails, forms_of, misreading
from tests.witnesses.unwitnessed import UNWITNESSED
from tests.witnesses.witness import binary

ROOT = Path(__file__).parents[2]


def shipped_lines():
    """By target, the distinct lines of assembly."""
    lines = {}
    for path in sorted((ROOT / "specs").glob("*.yaml")):
        for solution in load_spec(path.read_bytes(), path.name).solutions:
            for assembly in generator().render(solution):
                lines.setdefault(solution.target, set()).update(assembly.code.splitlines())
    return lines


def shipped_forms():
    forms = set()
    for target, lines in shipped_lines().items():
        # One line of each pattern goes through LLVM, so that forms are spelt as for the witnesses.
        statements = (re.sub(r"\.L\w+:?", "0", line.partition("//")[0]).strip() for line in lines)
        samples = {re.sub(r"\b[vsa](\d+|\[\d+:\d+\])", "r", text): text for text in statements if text != "0"}
        code = build("\n".join(samples.values()), target)
        forms.update(*(forms_of(instruction.text, target) for instruction in instructions(code, "k")))
    return forms


@functools.cache
def forms_in(witness):
    listing = instructions(binary(witness)[0], witness.recipe().function)
    return set().union(*(forms_of(text, witness.target) for text in {item.text for item in listing}))


def witness_for(form):
    smallest_first = sorted(WITNESSES, key=lambda witness: len(binary(witness)[0]))
    return next((item for item in smallest_first if form in forms_in(item) and catches(item, form)), None)


@pytest.mark.slow
def test_exactly_the_listed_forms_have_no_witness():
    documented = {form for forms in UNWITNESSED.values() for form in forms}
    unwitnessed = {form for form in shipped_forms() if not witness_for(form)}
    assert unwitnessed == documented, (
        f"add to unwitnessed.py: {sorted(unwitnessed - documented)}; "
        f"remove: {sorted(documented - unwitnessed)}"
    )


@pytest.mark.parametrize(
    "form",
    [
        "s_add_i32",
        "v_lshlrev_b32",
        "v_mfma_f32_16x16x32_bf16",
        "buffer_load_dwordx4 lds",
        "buffer_store_dwordx4",
    ],
)
def test_it_is_the_flipped_bits_that_break_a_witness(form):
    assert catches(WITNESSES[0], form)
    with misreading(form, WITNESSES[0].target, bits=0):
        assert not fails(WITNESSES[0])
