"""Triton's binaries, from a compiler that is tested on silicon, give exact results with every check on."""

import pytest

from tests.witnesses.catalogue import CORE, WITNESSES
from tests.witnesses.witness import BINARIES, check


@pytest.mark.parametrize("witness", WITNESSES, ids=lambda witness: witness.name)
def test_witness(witness):
    check(witness)


@pytest.mark.parametrize("witness", CORE[::5], ids=lambda witness: witness.name)
def test_without_preloaded_arguments_and_across_4_gib(witness):
    check(witness, preload=False, cross_4gib=True)


def test_the_binaries_are_those_of_the_catalogue():
    assert sorted(path.stem for path in BINARIES.glob("*.hsaco")) == sorted(item.name for item in WITNESSES)
