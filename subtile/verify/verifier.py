"""Run each case of a kernel and judge it."""

import inspect
from collections.abc import Collection, Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from subtile.base.errors import SubtileError
from subtile.base.user_code import UserCode
from subtile.contract.abi import abi_of
from subtile.contract.kernel import KernelInfo
from subtile.contract.keys import Shape
from subtile.contract.launch import launch_plan
from subtile.contract.solution import Solution
from subtile.contract.utilities import GEMM
from subtile.emulator import Fault
from subtile.emulator.memory import Watch
from subtile.runtime.call import Array, Launch
from subtile.runtime.emulated import EmulatedDevice, Probes
from subtile.runtime.hip_api import KernelFault
from subtile.verify.case import Case, Window, skips_tiles
from subtile.verify.cases import cases
from subtile.verify.groups import GroupTrial
from subtile.verify.isolated_gpu import gpu_for
from subtile.verify.own_cases import is_own_design
from subtile.verify.reference import FragmentReference
from subtile.verify.trial import Complaint, Outcome, Trial
from subtile.verify.utilities import UtilityTrial, utility_cases

AnyTrial = Trial | GroupTrial | UtilityTrial

_END_TILES = 16  # of a user's kernel, whose own order of tiles need not end with the last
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


class CaseRun:
    """One case on one kernel, with memory of its own. It can be launched once."""

    def __init__(self, info: KernelInfo, code_object: bytes, case: Case, device: str = "emulator") -> None:
        self.info, self.code_object, self.case, self.device = info, code_object, case, device
        kind = GroupTrial if case.members else Trial if info.solution.problem.kernel == GEMM else UtilityTrial
        self.trial: AnyTrial = kind(info, case, on_gpu=device != "emulator")
        self.launches = self.trial.launches()
        self.instructions = 0

    def again(self) -> "CaseRun":
        return CaseRun(self.info, self.code_object, self.case, self.device)

    def counterpart(self, other: "CaseRun", memory: object) -> Any:
        """Find the memory that is to this run what `memory` is to another of the same case."""
        theirs, ours = ([x for launch in run.launches for x in launch.memories] for run in (other, self))
        return next((own for each, own in zip(theirs, ours, strict=True) if each is memory), None)

    def launch(self, probes: Probes = lambda _: {}) -> None:
        info, case = self.info, self.case
        emulator = EmulatedDevice(
            cross_4gib=True,
            order=case.order,
            resident=case.resident,
            preload=case.preload,
            workgroups=(lambda launch: _corner_workgroups(info, launch)) if skips_tiles(info, case) else None,
            probes=probes,
        )
        try:
            runner = emulator if self.device == "emulator" else gpu_for(info.solution.target)
            runner.run(self.code_object, self.launches, self.trial.d.tensor.memory)
        finally:
            self.instructions = emulator.instructions

    def judge(
        self, references: Mapping[str, FragmentReference], probes: Probes = lambda _: {}
    ) -> Complaint | None:
        self.launch(probes)
        return _complaint(self.trial, references)

    def __str__(self) -> str:
        case, tensors = self.case, self.trial.call.tensors
        if case.members:
            return f"problem {case.name} (a group of {len(case.members)})"
        strides = ", ".join(f"ld{name} {tensors[name].ld}" for name in "abcd" if name in tensors)
        return f"problem {case} with {strides}"


def chosen_cases(
    info: KernelInfo, only: str | None, sizes: Collection[Shape], seed: int, device: str = "emulator"
) -> list[Case]:
    listed = (cases if info.solution.problem.kernel == GEMM else utility_cases)(info, sizes, seed)
    # A GPU cannot run two workgroups of a grid and skip the rest.
    runnable = [case for case in listed if device == "emulator" or not case.corners]
    chosen = [case for case in runnable if only in (None, case.name)]
    if not chosen:
        names = ", ".join(case.name for case in runnable)
        raise SubtileError(f"{info.solution.name} has no problem named {only!r}; it has {names}")
    return chosen


def verify_kernel(
    info: KernelInfo,
    code_object: bytes,
    *,
    device: str = "emulator",
    fragments: Mapping[str, str] | None = None,
    only: str | None = None,
    sizes: Collection[Shape] = (),
    seed: int = 0,
) -> Verdict:
    """Check a kernel up to its first failure. `fragments` has the source of its fragment files, by path."""
    solution, chosen = info.solution, chosen_cases(info, only, sizes, seed, device)
    references = fragment_references(solution, fragments or {})
    instructions = 0
    for count, case in enumerate(chosen, 1):
        run = CaseRun(info, code_object, case, device)
        try:
            complaint = run.judge(references)
            message = complaint and complaint.text + _store_of(complaint, run)
        except (Fault, KernelFault) as fault:
            message = str(fault)
        instructions += run.instructions
        if message:
            return Verdict(solution.name, count, instructions, case.name, f"{run}: {message}")
    companions = tuple(dict.fromkeys(abi_of(solution).companions(solution).values()))
    if companions and not only and (message := _companions_failure(companions, device, seed)):
        return Verdict(solution.name, len(chosen), instructions, "", message)
    return Verdict(solution.name, len(chosen), instructions)


@cache
def _companions_failure(solutions: tuple[Solution, ...], device: str, seed: int) -> str | None:
    """Check the kernels that an export adds for its host, which many solutions share."""
    from subtile.codegen.generator import render_builtin
    from subtile.geometry import plan
    from subtile.toolchain import build_code_object, listing

    target, kernels = solutions[0].target, render_builtin({each.name: each for each in solutions})
    code_object = build_code_object(listing(kernels, target), target)
    verdicts = (verify_kernel(plan(each).info, code_object, device=device, seed=seed) for each in solutions)
    return next((f"its export's {x.kernel}: {x.message}" for x in verdicts if not x.passed), None)


def _corner_workgroups(info: KernelInfo, launch: Launch) -> list[int]:
    """List the workgroups of the first and last tiles. The splits of one tile have adjacent numbers."""
    per_tile = launch_plan(info).grid.parts if launch.kernel == info.solution.name else 1
    count = min(per_tile * (_END_TILES if is_own_design(info) else 1), launch.workgroups)
    return sorted({*range(count), *range(launch.workgroups - count, launch.workgroups)})


@np.errstate(all="ignore")
def _complaint(trial: AnyTrial, fragments: Mapping[str, FragmentReference]) -> Complaint | None:
    for outcome in trial.outcomes(fragments):
        if (wrong := outcome.expected.misses(outcome.found)).any():
            return _differences(outcome, wrong)
    return trial.damage()


def _differences(outcome: Outcome, wrong: Array) -> Complaint:
    name, window, found, expected, storage, _ = outcome
    places = np.argwhere(wrong)
    origin = np.array([extent.start for extent in window])
    first, last = places.min(axis=0) + origin, places.max(axis=0) + origin
    box = ", ".join(f"{axis} {first[i]}..{last[i]}" for i, axis in enumerate(Window._fields))
    lines = [f"{len(places)} of {wrong.size} elements of {name} are wrong, within {box}"]
    for place in places[:_SHOWN]:
        low, high = (np.broadcast_to(bound, wrong.shape)[tuple(place)] for bound in expected[:2])
        wanted = f"{low:.9g}" if low == high else f"{low:.9g} to {high:.9g}"
        lines.append(f"  {name}{(place + origin).tolist()} is {float(found[tuple(place)]):.9g}, not {wanted}")
    index = (places[0] + origin).tolist()
    return Complaint("\n".join(lines), f"{name}{index}", storage.tensor.memory, outcome.offset(*index))


def _store_of(complaint: Complaint, failed: CaseRun) -> str:
    """Run the case again, to say which instruction last stored the wrong byte."""
    if failed.device != "emulator":
        return ""
    stores, run = list[Fault](), failed.again()
    watch = Watch(run.counterpart(failed, complaint.memory), complaint.offset, stores.append)
    run.launch(lambda _: {"watch": watch})
    if not stores:
        return f"\nnothing stored {complaint.subject}"
    stores[-1].cause += f" stored {complaint.subject}"
    return f"\n{stores[-1]}"


def fragment_references(solution: Solution, sources: Mapping[str, str]) -> dict[str, FragmentReference]:
    """Load the references of the fragments that change results, by their points."""
    code = UserCode(sources)
    found = {
        point: _reference(code, at) for point, at in solution.fragments if point in ("epilogue", "operation")
    }
    return {point: reference for point, reference in found.items() if reference}


def _reference(code: UserCode, location: str) -> FragmentReference | None:
    with code.using(location) as function:
        reference, tolerance = getattr(function, "reference", None), float(getattr(function, "tolerance", 0))
    if reference is None:
        return None

    def guarded(values: Array, offered: Mapping[str, object], output: str = "") -> Array:
        """Call the reference with the arguments that it names. Give the values, or one output's terms."""
        try:
            with code.using(location):
                named = inspect.signature(reference).parameters if offered else ()
                result = reference(values.copy(), **{key: offered[key] for key in offered if key in named})
                if outputs := getattr(function, "outputs", None):
                    result = _picked(result, output, outputs.keys(), values.size)
                return np.asarray(result, values.dtype).reshape(values.shape)
        except SubtileError as error:
            raise SubtileError(f"the reference of {location} failed: {error}") from error

    return FragmentReference(guarded, tolerance)


def _picked(result: object, output: str, names: Collection[str], size: int) -> object:
    match result:
        case values, dict(terms) if terms.keys() == names and all(np.size(x) == size for x in terms.values()):
            return terms[output] if output else values
    raise SubtileError(
        f"it must return the values, and a dict with an unreduced term for each value in {', '.join(names)}"
    )
