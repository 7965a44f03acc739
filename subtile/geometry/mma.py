"""Which atom multiplies a solution's tiles, and how much of K a wave reads for it at once.

A *step* is that unit of K. It is one instruction's K, or that of up to four narrow instructions, so that a
lane reads 16 bytes. The narrow ones then see K in another order, which is harmless because both inputs do.
"""

from functools import cache
from typing import NamedTuple

from subtile.base.rounding import round_up
from subtile.contract.keys import spell
from subtile.contract.solution import Solution
from subtile.geometry.arithmetic import LANE_BYTES, power_of_two_factor
from subtile.geometry.direct_read import ANY_K
from subtile.geometry.formats import Formats
from subtile.geometry.formats.widened import on_vector_alu
from subtile.geometry.infeasible import Infeasible
from subtile.target import TARGETS, matrix_ops
from subtile.target.atom import Lanes, MmaAtom, ResultLayout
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
    if on_vector_alu(solution):
        return _on_vector_alu(solution, formats)
    bits = min(each.loaded_bits for each in formats)
    for atom in _atoms(solution, formats):
        if _divides(atom.shape, solution):
            if solution.tuning.source_swap:
                shape = atom.n, atom.m, atom.k
                atom = next(each for each in _matrix_ops(solution, formats[::-1]) if each.shape == shape)
            return _in_steps(
                atom, bits, _longest_run(formats), _wave_k(solution), solution.tuning.source_swap
            )
    raise _misfit((_atoms(solution, formats) or _matrix_ops(solution, formats))[0].shape, solution)


def _matrix_ops(solution: Solution, formats: Formats) -> tuple[MmaAtom, ...]:
    atoms = matrix_ops(solution.target, formats[0].compute.name, formats[1].compute.name)
    return tuple(atom for atom in atoms if atom.first.runs * atom.first.run <= _longest_run(formats))


def _longest_run(formats: Formats) -> int:
    return min(each.decoding.longest_run for each in formats)


def _atoms(solution: Solution, formats: Formats) -> list[MmaAtom]:
    """List the atom that the spec names, or those that it may get unasked."""
    atoms = _matrix_ops(solution, formats)
    if not atoms:
        a, b = solution.problem[:2]
        raise Infeasible("b", f"{solution.target} has no instruction that multiplies {a} by {b}", a)
    if solution.tuning.mfma is None:
        skinny = min(solution.tuning.tile[:2]) < SMALLEST_FULL_RATE
        return [atom for atom in atoms if skinny or atom.side >= SMALLEST_FULL_RATE]
    if named := [atom for atom in atoms if atom.shape == solution.tuning.mfma]:
        return named
    nearest = min(atoms, key=lambda atom: _distance(atom.shape, solution.tuning.mfma))
    rule = f"{solution.target} multiplies these types as {', '.join(spell(atom.shape) for atom in atoms)}"
    raise Infeasible("mfma", rule, spell(nearest.shape))


@cache
def _in_steps(atom: MmaAtom, loaded_bits: int, longest_run: int, wave_k: int, swapped: bool) -> Mma:
    run = atom.first.runs * atom.first.run
    depth = power_of_two_factor(
        wave_k // atom.k, max(1, min(8 * LANE_BYTES // loaded_bits, longest_run) // run)
    )
    first, second = (lanes._replace(run=depth * lanes.run) for lanes in (atom.first, atom.second))
    if swapped:
        return Mma(atom, depth, swapped, second, first, atom.result.transposed())
    return Mma(atom, depth, swapped, first, second, atom.result)


def _on_vector_alu(solution: Solution, formats: Formats) -> Mma:
    atom = vector_atom(TARGETS[solution.target].arch, formats[0].compute)
    whole_dwords = atom.m, atom.n, max(1, 32 // formats[0].storage.bits)
    if not _divides(whole_dwords, solution):
        raise _misfit(whole_dwords, solution)
    return _in_steps(atom, atom.accumulator.bits, ANY_K, _wave_k(solution), False)


def _wave_k(solution: Solution) -> int:
    return solution.tuning.tile[2] // solution.tuning.waves_k


def _granule(shape: tuple[int, int, int], solution: Solution) -> tuple[int, int, int]:
    return (
        shape[0] * solution.tuning.waves[0],
        shape[1] * solution.tuning.waves[1],
        shape[2] * solution.tuning.waves_k,
    )


def _divides(shape: tuple[int, int, int], solution: Solution) -> bool:
    return all(
        size % unit == 0 for size, unit in zip(solution.tuning.tile, _granule(shape, solution), strict=True)
    )


def _misfit(shape: tuple[int, int, int], solution: Solution) -> Infeasible:
    granule = _granule(shape, solution)
    nearest = tuple(
        round_up(max(1, size - unit // 2), unit)
        for size, unit in zip(solution.tuning.tile, granule, strict=True)
    )
    waves = solution.tuning.wave_group if solution.tuning.waves_k > 1 else solution.tuning.waves
    rule = (
        f"the tile must be a multiple of {spell(granule)}, "
        f"the instruction shape {spell(shape)} times the waves {spell(waves)}"
    )
    return Infeasible("tile", rule, spell(nearest))


def _distance(shape: tuple[int, int, int], wanted: object) -> int:
    assert isinstance(wanted, tuple)
    return sum(abs(have - want) for have, want in zip(shape, wanted, strict=True))
