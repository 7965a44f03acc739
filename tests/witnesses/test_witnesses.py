"""Triton's binaries, from a compiler that is tested on silicon, give exact results with every check on."""

import pytest

from subtile.emulator import Fault, instructions
from tests.witnesses.catalogue import CORE, PROTOCOLS, WITNESSES
from tests.witnesses.witness import BINARIES, binary, check


@pytest.mark.parametrize("witness", WITNESSES, ids=lambda witness: witness.name)
def test_witness(witness):
    check(witness)


@pytest.mark.parametrize("witness", CORE[::5], ids=lambda witness: witness.name)
def test_without_preloaded_arguments_and_across_4_gib(witness):
    check(witness, preload=False, cross_4gib=True)


@pytest.mark.parametrize("witness", PROTOCOLS, ids=lambda witness: witness.name)
def test_in_other_orders_and_with_few_resident(witness):
    check(witness, order="descending", resident=1)
    check(witness, order="shuffled", resident=2)


@pytest.mark.parametrize("field", ["va_vdst", "vm_vsrc"])
def test_expert_mode_needs_the_compilers_waits(field):
    witness = next(each for each in WITNESSES if each.name.endswith("gelu_expert"))
    code, lds_bytes = binary(witness)
    without = bytearray(code)
    for each in instructions(code, witness.recipe().function):
        if field in each.text:
            without[each.file_offset : each.file_offset + 2] = b"\x9f\xff"  # waits for nothing
    with pytest.raises(Fault, match=f"needs s_wait_alu depctr_{field}"):
        check(witness, (bytes(without), lds_bytes))


def test_the_binaries_are_those_of_the_catalogue():
    assert sorted(path.stem for path in BINARIES.glob("*.hsaco")) == sorted(item.name for item in WITNESSES)
