"""What a build is to make: every kernel with its key, and the shards and libraries that hold them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from subtile.base.errors import SubtileError
from subtile.base.user_code import UserFiles
from subtile.base.user_code.survey import survey
from subtile.build.inputs import Snapshot, SpecFile, Templates, reach_parts
from subtile.build.plans import Plan, Planned, Uses
from subtile.build.sources import code_digest
from subtile.build.storage import digest, digest_bytes
from subtile.contract.kernel import KernelInfo
from subtile.contract.preferences import Preference

MEAN_SHARD = 64
LARGEST_SHARD = 128


@dataclass(slots=True, eq=False)
class Kernel:
    target: str
    name: str
    info: KernelInfo
    parameters: str
    fragments: tuple[str, ...]
    context: str  # a digest of all that it depends on besides its parameters
    key: str
    prefer_for: tuple[Preference, ...]
    libraries: tuple[str, ...] = ()
    label: str = field(init=False)  # its name in the ledger and in messages

    def __post_init__(self) -> None:
        self.label = f"{self.target}/{self.name}"


class Shard(NamedTuple):
    """The kernels of one code object."""

    target: str
    library: str
    number: int
    kernels: list[Kernel]


class Manifest:
    def __init__(
        self,
        project: Path,
        plans: dict[SpecFile, Plan],
        templates: Templates,
        toolchain: str,
        targets: tuple[str, ...],
    ) -> None:
        self.kernels: dict[tuple[str, str], Kernel] = {}
        self.libraries: dict[str, dict[str, list[Kernel]]] = {}  # by library, then target; sorted by name
        self.contexts: dict[str, dict[str, str]] = {}  # each context's parts, by what `explain` calls them
        self.snapshot = Snapshot(templates.texts, _read_fragments(project, plans))
        self.dropped = sum(
            count
            for plan in plans.values()
            for target, count in plan.dropped.items()
            if not targets or target in targets
        )
        self._templates, self._toolchain = templates, toolchain
        self._context_of: dict[Uses, str] = {}
        for spec, plan in plans.items():
            library = self.libraries[spec.library] = {}
            for planned in sorted(plan.kernels or (), key=lambda planned: planned.name):
                if not targets or planned.info.solution.target in targets:
                    kernel = self._add(planned, spec.library)
                    library.setdefault(kernel.target, []).append(kernel)
        self.targets = sorted({target for target, _ in self.kernels})
        self.shards = list(self._shards())

    def _add(self, planned: Planned, library: str) -> Kernel:
        name, parameters, uses, sizes, info = planned
        target = info.solution.target
        kernel = self.kernels.get((target, name))
        if kernel is None:
            context = self._context_of.get(uses) or self._add_context(uses)
            key = digest_bytes(f"{context} {parameters}".encode())
            kernel = Kernel(target, name, info, parameters, uses.fragments, context, key, sizes)
            self.kernels[target, name] = kernel
        elif kernel.parameters != parameters:
            raise SubtileError(f"two solutions are called {name}: {kernel.info.solution} and {info.solution}")
        else:
            kernel.prefer_for = tuple(sorted({*kernel.prefer_for, *sizes}))
        kernel.libraries += (library,)
        return kernel

    def _add_context(self, uses: Uses) -> str:
        parts = {"the generator": code_digest("generator"), "the toolchain": self._toolchain}
        for name in self._templates.closure(uses.templates):
            parts[f"templates/{name}"] = self._templates.digests.get(name, "absent")
        for path in uses.fragments:
            parts |= reach_parts(self.snapshot.fragments.reaches[path])
        context = self._context_of[uses] = digest(parts)
        self.contexts[context] = parts
        return context

    def _shards(self) -> Iterator[Shard]:
        """A kernel that several libraries share goes with the first of them."""
        for library, by_target in self.libraries.items():
            for target, kernels in sorted(by_target.items()):
                own = [kernel for kernel in kernels if kernel.libraries[0] == library]
                for number, run in enumerate(_runs(own)):
                    yield Shard(target, library, number, run)


def _runs(kernels: list[Kernel]) -> Iterator[list[Kernel]]:
    """Cut where a kernel's own digest says so. Adding or removing one then moves no cut but those near it."""
    run: list[Kernel] = []
    for kernel in kernels:
        run.append(kernel)
        is_boundary = len(kernels) > MEAN_SHARD and int(kernel.parameters[:8], 16) % MEAN_SHARD == 0
        if is_boundary or len(run) == LARGEST_SHARD:
            yield run
            run = []
    if run:
        yield run


def _read_fragments(project: Path, plans: dict[SpecFile, Plan]) -> UserFiles:
    problems = []
    for spec, plan in plans.items():
        for name, line in plan.fragment_lines.items():
            path = project / name
            if not path.is_file():
                problems.append(f"{spec.path}:{line}: fragments: the project has no file {name}")
            elif not path.resolve().is_relative_to(project.resolve()):
                problems.append(f"{spec.path}:{line}: fragments: {name} is a link that leaves the project")
    if problems:
        raise SubtileError("\n".join(problems))
    return survey(project, {name for plan in plans.values() for name in plan.fragment_lines})
