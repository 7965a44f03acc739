"""Triton's binaries, from a compiler that is tested on silicon, give exact results with every check on."""

import pytest

from tests.witnesses.catalogue import CORE, PROTOCOLS, WITNESSES
from tests.witnesses.witness import BINARIES, check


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


def test_the_binaries_are_those_of_the_catalogue():
    assert sorted(path.stem for path in BINARIES.glob("*.hsaco")) == sorted(item.name for item in WITNESSES)
