"""Run each case of a kernel and judge it."""

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

import numpy as np

from subtile.base.errors import SubtileError
from subtile.base.user_code import UserCode
from subtile.contract.kernel import KernelInfo
from subtile.contract.launch import launch_plan
from subtile.contract.solution import Solution
from subtile.emulator import Fault
from subtile.runtime.call import Array, Launch, launches
from subtile.runtime.emulated import EmulatedDevice
from subtile.runtime.hip import HipDevice
from subtile.verify.cases import Case, cases
from subtile.verify.reference import Expected, Fragment, expect
from subtile.verify.trial import Trial, Window

_SHOWN = 4  # wrong elements that a message lists


class Verdict(NamedTuple):
    kernel: str
    problems: int  # run, the failed one included
    instructions: int  # wave-instructions emulated
    failed_problem: str | None = None
    message: str = ""

    @property
    def passed(self) -> bool:
        return self.failed_problem is None


def verify_kernel(
    info: KernelInfo,
    code_object: bytes,
    *,
    device: str = "emulator",
    fragments: Mapping[str, str] | None = None,
    only: str | None = None,
) -> Verdict:
    """Check a kernel up to its first failure. `fragments` has the source of its fragment files, by path."""
    solution = info.solution
    # A GPU cannot run two workgroups of a grid and skip the rest.
    chosen = [case for case in cases(info) if device == "emulator" or not case.corners]
    if only is not None:
        names = ", ".join(case.name for case in chosen)
        chosen = [case for case in chosen if case.name == only]
        if not chosen:
            raise SubtileError(f"{solution.name} has no problem named {only!r}; it has {names}")
    fragment = _fragment_reference(solution, fragments or {})

    instructions = 0
    for count, case in enumerate(chosen, 1):
        trial = Trial(info, case)
        emulator = EmulatedDevice(
            cross_4gib=case.cross_4gib,
            workgroups=(lambda launch: _corner_workgroups(info, launch)) if case.corners else None,
        )
        try:
            runner = emulator if device == "emulator" else _gpu(solution.target)
            runner.run(code_object, launches(info, trial.call), trial.d.tensor.memory)
            complaint = _complaint(solution, case, trial, fragment)
        except Fault as fault:
            complaint = str(fault)
        instructions += emulator.instructions
        if complaint:
            return Verdict(
                solution.name, count, instructions, case.name, f"{_described(case, trial)}: {complaint}"
            )
    return Verdict(solution.name, len(chosen), instructions)


@cache
def _gpu(target: str) -> HipDevice:
    return HipDevice(target)


def _corner_workgroups(info: KernelInfo, launch: Launch) -> list[int]:
    """The workgroups of the first and last tiles. The splits of one tile have adjacent numbers."""
    per_tile = launch_plan(info).grid.parts if launch.kernel == info.solution.name else 1
    return [*range(per_tile), *range(launch.workgroups - per_tile, launch.workgroups)]


def _fragment_reference(solution: Solution, sources: Mapping[str, str]) -> Fragment | None:
    location = dict(solution.fragments).get("epilogue")
    if location is None:
        return None
    code = UserCode(sources)
    with code.using(location) as function:
        reference, tolerance = getattr(function, "reference", None), float(getattr(function, "tolerance", 0))
    if reference is None:
        return None

    def guarded(values: Array) -> Array:
        try:
            with code.using(location):
                return np.asarray(reference(values.copy()), values.dtype).reshape(values.shape)
        except SubtileError as error:
            raise SubtileError(f"the reference of {location} failed: {error}") from error

    return Fragment(guarded, tolerance)


def _complaint(solution: Solution, case: Case, trial: Trial, fragment: Fragment | None) -> str | None:
    for window, inputs in zip(trial.windows, trial.inputs, strict=True):
        found = trial.d.read(window.start, window.shape).swapaxes(1, 2)
        expected = expect(inputs, solution.a, solution.d, exact=not case.random, fragment=fragment)
        wrong = expected.misses(found)
        if wrong.any():
            return _differences(window, wrong, found, expected)
    if not case.corners and (damaged := trial.d.damaged_padding()).size:
        return f"{damaged.size} bytes of D's padding were overwritten, the first at byte {damaged[0]}"
    return None


def _differences(window: Window, wrong: Array, found: Array, expected: Expected) -> str:
    places = np.argwhere(wrong)
    origin = np.array([extent.start for extent in window])
    first, last = places.min(axis=0) + origin, places.max(axis=0) + origin
    box = ", ".join(f"{axis} {first[i]}..{last[i]}" for i, axis in enumerate(Window._fields))
    lines = [f"{len(places)} of {wrong.size} elements of D are wrong, within {box}"]
    for place in places[:_SHOWN]:
        low, high = (np.broadcast_to(bound, wrong.shape)[tuple(place)] for bound in expected)
        wanted = f"{low:.9g}" if low == high else f"{low:.9g} to {high:.9g}"
        lines.append(f"  D{(place + origin).tolist()} is {float(found[tuple(place)]):.9g}, not {wanted}")
    return "\n".join(lines)


def _described(case: Case, trial: Trial) -> str:
    strides = ", ".join(f"ld{name} {trial.call.tensors[name].ld}" for name in "abcd")
    return f"problem {case} with {strides}"
