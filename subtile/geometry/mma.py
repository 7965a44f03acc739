"""Which atom multiplies a solution's tiles, and how much of K a wave reads for it at once.

A *step* is that unit of K. It is one instruction's K, or that of up to four narrow instructions, so that a
lane reads 16 bytes. The narrow ones then see K in another order, which is harmless because both inputs do.
"""

from functools import cache
from operator import mod, mul, sub
from typing import NamedTuple

from subtile.base.rounding import round_up
from subtile.contract.keys import Shape, spell
from subtile.contract.solution import Solution
from subtile.contract.tuning import Tuning
from subtile.geometry.arithmetic import LANE_BYTES, power_of_two_factor
from subtile.geometry.direct_read import ANY_K
from subtile.geometry.formats import Formats
from subtile.geometry.formats.widened import on_vector_alu
from subtile.geometry.infeasible import Infeasible
from subtile.target import ELEMENTS, TARGETS, matrix_ops
from subtile.target.atom import Lanes, MmaAtom, ResultLayout
from subtile.target.elements import accumulator_type
from subtile.target.vector_alu import vector_atom

SMALLEST_FULL_RATE = 16  # instructions with a shorter side run at a fraction of the rate


class Mma(NamedTuple):
    """An atom as a kernel uses it. All but `atom` itself is in the kernel's order: A, then B."""

    atom: MmaAtom
    depth: int  # instructions in a step
    swapped: bool  # B is the atom's first input
    a: Lanes  # of one step
    b: Lanes
    result: ResultLayout

    @property
    def shape(self) -> tuple[int, int, int]:
        return *self.result.shape, self.atom.k

    @property
    def cycles(self) -> int:
        return self.atom.cycles


def choose_mma(solution: Solution, formats: Formats) -> Mma:
    tuning, shape = solution.tuning, None
    if on_vector_alu(solution):
        atom = vector_atom(TARGETS[solution.target].arch, formats[0].compute)
        atoms, shape = [atom], (atom.m, atom.n, max(1, 32 // formats[0].storage.bits))  # whole dwords
    else:
        atoms = _atoms(solution, formats)
    for atom in atoms:
        if not any(map(mod, tuning.tile, _granule(shape or atom.shape, tuning))):
            if tuning.source_swap:
                swapped = atom.n, atom.m, atom.k
                atom = next(each for each in _matrix_ops(solution, formats[::-1]) if each.shape == swapped)
            # A decoder may scale an integer instruction's sums, and then accumulates them as floats.
            atom = atom._replace(accumulator=accumulator_type(ELEMENTS[solution.problem.compute_types[0]]))
            longest = min(_longest_run(formats), 8 * LANE_BYTES // min(each.loaded_bits for each in formats))
            return _in_steps(atom, longest, tuning.tile[2] // tuning.waves_k, tuning.source_swap)
    raise _misfit(shape or (atoms or _matrix_ops(solution, formats))[0].shape, tuning)


def _matrix_ops(solution: Solution, formats: Formats) -> tuple[MmaAtom, ...]:
    atoms = matrix_ops(solution.target, formats[0].compute.name, formats[1].compute.name)
    return tuple(
        atom
        for atom in atoms
        if atom.takes_scales or atom.first.runs * atom.first.run <= _longest_run(formats)
    )


def _longest_run(formats: Formats) -> int:
    """Limit a lane's neighbouring K to those that share a scale."""
    return min(each.decoding.scale_k or ANY_K for each in formats)


def _atoms(solution: Solution, formats: Formats) -> list[MmaAtom]:
    """List the atom that the spec names, or those that it may get unasked."""
    atoms = _matrix_ops(solution, formats)
    if not atoms:
        a, b = solution.problem[:2]
        raise Infeasible("b", f"{solution.target} has no instruction that multiplies {a} by {b}", a)
    if not isinstance(wanted := solution.tuning.mfma, tuple):
        skinny = min(solution.tuning.tile[:2]) < SMALLEST_FULL_RATE
        return [atom for atom in atoms if skinny or atom.side >= SMALLEST_FULL_RATE]
    if named := [atom for atom in atoms if atom.shape == wanted]:
        return named
    nearest = min(atoms, key=lambda atom: sum(map(abs, map(sub, atom.shape, wanted))))
    rule = f"{solution.target} multiplies these types as {', '.join(spell(atom.shape) for atom in atoms)}"
    raise Infeasible("mfma", rule, spell(nearest.shape))


@cache
def _in_steps(atom: MmaAtom, longest_run: int, wave_k: int, swapped: bool) -> Mma:
    depth = power_of_two_factor(wave_k // atom.k, max(1, longest_run // (atom.first.runs * atom.first.run)))
    first, second = (lanes._replace(run=depth * lanes.run) for lanes in (atom.first, atom.second))
    if swapped:
        return Mma(atom, depth, swapped, second, first, atom.result.transposed())
    return Mma(atom, depth, swapped, first, second, atom.result)


def _granule(shape: Shape, tuning: Tuning) -> tuple[int, ...]:
    """Find what a tile must be a multiple of. A wave's results come in pairs, even if an atom's do not."""
    return tuple(map(mul, (max(shape[0], 2), max(shape[1], 2), shape[2]), tuning.wave_group))


def _misfit(shape: Shape, tuning: Tuning) -> Infeasible:
    granule, waves = _granule(shape, tuning), tuning.wave_group if tuning.waves_k > 1 else tuning.waves
    nearest = tuple(
        round_up(max(1, x - unit // 2), unit) for x, unit in zip(tuning.tile, granule, strict=True)
    )
    rule = (
        f"the tile must be a multiple of {spell(granule)}, "
        f"the instruction shape {spell(shape)} times the waves {spell(waves)}"
    )
    return Infeasible("tile", rule, spell(nearest))
