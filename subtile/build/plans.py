"""The first stage: each spec file to its solutions and their geometries' summaries, kept between builds."""

import pickle
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from subtile.base.errors import SubtileError
from subtile.build.inputs import SpecFile
from subtile.build.sources import code_digest
from subtile.build.storage import digest, digest_bytes, read_if_possible, seal, unseal, write_atomically
from subtile.contract.kernel import KernelInfo
from subtile.contract.preferences import Preference

if TYPE_CHECKING:
    from subtile.spec import Problem

Spread = Callable[[Callable[[SpecFile], Any], list[SpecFile]], Iterable[Any]]  # like `map`


class Uses(NamedTuple):
    """The files that a kernel is generated from, before following what its templates include."""

    templates: tuple[str, ...]
    fragments: tuple[str, ...]


class Planned(NamedTuple):
    name: str
    parameters: str  # a digest of the solution
    uses: Uses
    prefer_for: tuple[Preference, ...]
    info: KernelInfo


class Plan(NamedTuple):
    targets: tuple[str, ...]
    kernels: list[Planned] | None  # None when the file is only for targets that were not asked for
    dropped: dict[str, int]  # by target
    fragment_lines: dict[str, int]


class Plans:
    """A folder of plans, each named after everything that it depends on."""

    def __init__(self, folder: Path, specs: list[SpecFile], targets: tuple[str, ...]) -> None:
        self._folder, self._targets = folder, targets
        self._keys = {spec: digest(code_digest("planner"), digest_bytes(spec.data)) for spec in specs}

    def are_stored(self) -> bool:
        return all((self._folder / key).exists() for key in self._keys.values())

    def load(self, store: bool, spread: Spread) -> dict[SpecFile, Plan]:
        """Every spec's plan. Raises the problems of all files together."""
        plans = {spec: plan for spec, key in self._keys.items() if (plan := self._stored(key))}
        if missing := [spec for spec in self._keys if spec not in plans]:
            plans |= self._make(missing, store, spread)
        if store and self._folder.is_dir():
            for path in set(self._folder.iterdir()) - {self._folder / key for key in self._keys.values()}:
                path.unlink()
        return {spec: plans[spec] for spec in self._keys}

    def _stored(self, key: str) -> Plan | None:
        payload = unseal(key, read_if_possible(self._folder / key))
        if payload is None:
            return None
        plan: Plan = pickle.loads(payload)
        wanted = not self._targets or not set(self._targets).isdisjoint(plan.targets)
        return None if wanted and plan.kernels is None else plan

    def _make(self, specs: list[SpecFile], store: bool, spread: Spread) -> dict[SpecFile, Plan]:
        plans: dict[SpecFile, Plan] = {}
        problems: list[Problem] = []
        for spec, result in zip(specs, spread(partial(_plan_or_problems, self._targets), specs), strict=True):
            if isinstance(result, list):
                problems += result
                continue
            plans[spec] = pickle.loads(result)
            if store:
                write_atomically(self._folder / self._keys[spec], seal(self._keys[spec], result))
        if problems:
            from subtile.spec import SpecError

            raise SpecError(problems)
        return plans


def _plan_or_problems(targets: tuple[str, ...], spec: SpecFile) -> "bytes | list[Problem]":
    from subtile.spec import SpecError

    try:
        return pickle.dumps(_plan(spec, targets))
    except SpecError as error:
        return list(error.problems)


def _plan(spec: SpecFile, targets: tuple[str, ...]) -> Plan:
    from subtile.codegen import template_names
    from subtile.spec import load_spec

    loaded = load_spec(spec.data, spec.path, targets)
    shared: dict[Uses, Uses] = {}  # so that the stored plan holds each once
    kernels = []
    for solution, info in loaded.solutions.items():
        files = sorted({function.rpartition(":")[0] for _, function in solution.fragments})
        uses = Uses(template_names(solution), tuple(files))
        sizes = tuple(sorted(loaded.prefer_for[solution]))
        kernels.append(Planned(solution.name, digest(solution), shared.setdefault(uses, uses), sizes, info))
    dropped = {target: sum(drop.target == target for drop in loaded.dropped) for target in loaded.targets}
    return Plan(loaded.targets, kernels or None, dropped, loaded.fragment_lines)


def check_targets(plans: dict[SpecFile, Plan], targets: tuple[str, ...]) -> None:
    for target in targets:
        kernels = (kernel for plan in plans.values() for kernel in plan.kernels or ())
        if not any(kernel.info.solution.target == target for kernel in kernels):
            raise SubtileError(f"no spec has a solution for {target}")
