"""The constants under which the speed model agrees best with some samples."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from random import Random

import numpy as np

from subtile.contract.schedules import TileSchedule
from subtile.contract.speed import gpu_of, microseconds
from subtile.contract.speed_constants import OWN_TO_A_TARGET, Calibration, Constants
from subtile.contract.speed_terms import Terms
from subtile.contract.unit import Sizes
from subtile.runtime.cost import Floats
from subtile.target import TARGETS
from subtile.tune.calibration.samples import Sample

Loss = Callable[[Floats, Floats], tuple[Floats, Floats]]

FOLDS = 5
_NOISE = 0.03  # a smaller error counts as its square, and a larger as itself, so that outliers pull little
_PRIOR = 1.0  # holds a constant of which the samples say nothing at its start
_DAMPING = 3.0
_LONGEST_STEP = 0.4
_FARTHEST = np.log(100)  # from the start
_NUDGE = 1e-4
_CONVERGED = 2e-3


class Samples:
    """Samples as arrays, in groups that one evaluation of the formula covers."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        groups: dict[tuple[str, int, TileSchedule], list[int]] = defaultdict(list)
        for number, sample in enumerate(samples):
            groups[sample.target, sample.compute_units, sample.schedule].append(number)
        terms = np.array([sample.terms for sample in samples], float)
        sizes = np.array([sample.sizes for sample in samples], float)
        self._measured = np.array([sample.microseconds for sample in samples])
        self._groups = [
            (key, np.array(numbers), Terms(*terms[numbers].T.copy()), Sizes(*sizes[numbers].T.copy()))
            for key, numbers in groups.items()
        ]

    def log_ratios(self, calibration: Calibration) -> Floats:
        """Compute the logarithm of each modelled time over the measured one."""
        times = np.empty_like(self._measured)
        for (target, units, schedule), numbers, terms, sizes in self._groups:
            gpu = gpu_of(TARGETS[target].with_compute_units(units))
            times[numbers] = microseconds(schedule, terms, sizes, gpu, calibration[target])
        ratios: Floats = np.log(times / self._measured)
        return ratios


def errors(samples: Sequence[Sample], calibration: Calibration) -> Floats:
    """Compute each error: the larger of the modelled and the measured time over the smaller, less 1."""
    return np.expm1(np.abs(Samples(samples).log_ratios(calibration)))


def timing_loss(ratios: Floats, slopes: Floats) -> tuple[Floats, Floats]:
    """Give the gradient and curvature of the errors' sum. `slopes` has a row for each constant."""
    weighted = slopes / np.hypot(ratios, _NOISE)
    return (weighted * ratios).sum(axis=1), np.einsum("is,js->ij", weighted, slopes)


def fit(
    samples: Sequence[Sample], start: Calibration, loss: Loss = timing_loss, steps: int = 30
) -> Calibration:
    """Take damped Gauss-Newton steps on the constants' logarithms."""
    data = Samples(samples)
    places = {
        (target, name): (target if name in OWN_TO_A_TARGET else "", name)
        for target in start
        for name in Constants._fields
    }
    unknowns = {place: number for number, place in enumerate(dict.fromkeys(places.values()))}

    numbers = {target: [unknowns[places[target, name]] for name in Constants._fields] for target in start}

    def moved(logs: Floats) -> Calibration:
        factors = np.exp(logs)
        return {gpu: Constants(*(factors[numbers[gpu]] * own).tolist()) for gpu, own in start.items()}

    logs, axes, most = np.zeros(len(unknowns)), np.eye(len(unknowns)), np.full(len(unknowns), _FARTHEST)
    for target, own in start.items():  # no estimate may beat the memory's peak
        most[unknowns[places[target, "read_share"]]] = -np.log(own.read_share)
    for _ in range(steps):
        ratios = data.log_ratios(moved(logs))
        slopes = np.array([data.log_ratios(moved(logs + _NUDGE * axis)) - ratios for axis in axes]) / _NUDGE
        gradient, curvature = loss(ratios, slopes)
        free = (logs < most) | (gradient > 0)
        curvature = curvature * np.outer(free, free) + (_PRIOR + _DAMPING) * axes
        step = np.linalg.solve(curvature, (gradient + _PRIOR * logs) * free)
        logs = np.clip(logs - np.clip(step, -_LONGEST_STEP, _LONGEST_STEP), -_FARTHEST, most)
        if np.abs(step).max() < _CONVERGED:
            break
    return {target: Constants(*(float(f"{x:.3g}") for x in own)) for target, own in moved(logs).items()}


def folds(samples: Sequence[Sample]) -> Iterator[tuple[list[int], list[Sample]]]:
    """Number the samples of each fold of M and K, and list the others. One M and K alone has no folds."""
    shapes = sorted({(sample.sizes.m, sample.sizes.k) for sample in samples})
    Random(0).shuffle(shapes)
    for fold in range(min(FOLDS, len(shapes)) if len(shapes) > 1 else 0):
        unseen = set(shapes[fold::FOLDS])
        is_held = [(sample.sizes.m, sample.sizes.k) in unseen for sample in samples]
        yield (
            np.flatnonzero(is_held).tolist(),
            [x for x, held in zip(samples, is_held, strict=True) if not held],
        )


def held_out_errors(samples: Sequence[Sample], start: Calibration) -> Floats | None:
    """Compute each error under a fit that never saw the sample's M and K. None if all have the same."""
    found = [errors([samples[x] for x in held], fit(seen, start)) for held, seen in folds(samples)]
    return np.concatenate(found) if found else None
