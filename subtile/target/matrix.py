"""The matrix instructions of a target, looked up by input types."""

from functools import cache

from subtile.target import dots, mfma, wmma
from subtile.target.atom import MmaAtom
from subtile.target.elements import ELEMENTS
from subtile.target.gpus import TARGETS

# Each gives its atoms for an architecture and a pair of types, best first.
FAMILIES = (mfma.atoms, wmma.atoms, dots.atoms)


@cache
def matrix_ops(target: str, a: str, b: str) -> tuple[MmaAtom, ...]:
    """List the atoms whose first input is of type `a` and whose second is of type `b`, best first."""
    return tuple(
        atom for family in FAMILIES for atom in family(TARGETS[target].arch, ELEMENTS[a], ELEMENTS[b])
    )
