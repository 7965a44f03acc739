"""What a build is to make: every shard with its key. A shard's kernels are loaded only when asked for."""

import pickle
import re
import threading
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from fnmatch import translate
from functools import cache, cached_property
from pathlib import Path

from subtile.base.errors import SubtileError
from subtile.base.user_code import UserFiles
from subtile.base.user_code.survey import survey
from subtile.build.inputs import Snapshot, SpecFile, Templates, reach_parts
from subtile.build.jobs import PAYLOAD_FORMAT
from subtile.build.layout import Contents, PieceOf
from subtile.build.planning import Geometry, PickledKernels, Planned, Uses
from subtile.build.plans import Plans
from subtile.build.sources import code_digest
from subtile.build.storage import digest, digest_bytes
from subtile.contract.kernel import KernelInfo
from subtile.contract.preferences import Preference

_MOST_COMPARED = 20_000  # names, in search of the nearest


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
    shard: "Shard"
    planned_in: tuple[PieceOf, int]  # a piece, and its place there
    libraries: tuple[str, ...] = ()
    label: str = field(init=False)  # its name in messages

    def __post_init__(self) -> None:
        self.label = f"{self.target}/{self.name}"


class Shard:
    """The kernels of one code object."""

    __slots__ = ("_kernels", "_manifest", "contents", "contexts", "key", "library", "number", "target")

    def __init__(self, manifest: "Manifest", contents: Contents, contexts: tuple[str, ...]) -> None:
        self._manifest, self.contents, self.contexts = manifest, contents, contexts
        self.target, self.library, self.number = contents[:3]
        self.key = digest_bytes(f"{PAYLOAD_FORMAT} {contents.code} {' '.join(contexts)}".encode())
        self._kernels: list[Kernel] = []

    @property
    def names(self) -> list[str]:
        return self.contents.names.split("\n")

    @property
    def kernels(self) -> list[Kernel]:
        with self._manifest.loading:
            self._kernels = self._kernels or self._manifest.load_kernels(self)
        return self._kernels


class Manifest:
    def __init__(
        self, project: Path, specs: list[SpecFile], plans: Plans, templates: Templates, toolchain: str
    ) -> None:
        layout = self._layout = plans.layout
        self._plans, self._templates, self._toolchain = plans, templates, toolchain
        self.libraries = [spec.library for spec in specs]
        self.dropped = layout.dropped
        self.snapshot = Snapshot(templates.texts, read_fragments(project, specs, layout.fragments))
        self.contexts: dict[str, dict[str, str]] = {}  # each context's parts, by what `explain` calls them
        self._context_of = {uses: self._add_context(uses) for uses in layout.uses}
        contexts = cache(lambda keys: tuple(self._context_of[layout.uses[key]] for key in keys))
        self.shards = [Shard(self, contents, contexts(contents.uses)) for contents in layout.shards]
        self.size = sum(contents.size for contents in layout.shards)
        self.targets = sorted({shard.target for shard in self.shards})
        self._own: dict[tuple[str, str], list[Shard]] = defaultdict(list)
        for shard in self.shards:
            self._own[shard.library, shard.target].append(shard)
        self.loading = threading.Lock()
        self._loaded: dict[int, PickledKernels] = {}  # by source

    @cached_property
    def kernels(self) -> dict[tuple[str, str], Kernel]:
        """All of them, by target and name. That takes long in a large project."""
        return {(kernel.target, kernel.name): kernel for shard in self.shards for kernel in shard.kernels}

    def own_shards(self, library: str, target: str) -> list[Shard]:
        return self._own.get((library, target), [])

    def borrowed(self, library: str, target: str) -> dict[Shard, str]:
        """The library's kernels that are in shards of earlier ones: their names, one to a line."""
        return {
            self.shards[k]: names for k, names in self._layout.borrowed.get((library, target), {}).items()
        }

    def select(self, patterns: tuple[str, ...]) -> list[Kernel]:
        """The kernels whose names match any shell pattern, or all if there is none."""
        if not patterns:
            return list(self.kernels.values())
        found: dict[Shard, set[str]] = defaultdict(set)
        for pattern in patterns:
            matches, start = (
                re.compile(translate(pattern.lower())).match,
                re.split(r"[*?[]", pattern.lower())[0],
            )
            likely = (shard for shard in self.shards if start in shard.contents.names.lower())
            matching = [(shard, name) for shard in likely for name in shard.names if matches(name.lower())]
            if not matching:
                raise SubtileError(f"no solution is called {pattern}; {self._hint(pattern)}")
            for shard, name in matching:
                found[shard].add(name)
        shards = filter(found.__contains__, self.shards)
        return [kernel for shard in shards for kernel in shard.kernels if kernel.name in found[shard]]

    def geometries(self, kernels: Iterable[Kernel]) -> list[Geometry]:
        """As the plan stage computed them."""
        of_piece = cache(self._plans.geometries)
        return [of_piece(source)[place] for source, place in (kernel.planned_in for kernel in kernels)]

    def load_kernels(self, shard: Shard) -> list[Kernel]:
        wanted = {(shard.target, name) for name in shard.names}
        kernels: dict[str, Kernel] = {}
        for number in shard.contents.sources:
            source, held = self._layout.sources[number], self._planned_in(number)
            for place, pickled in map(held.__getitem__, held.keys() & wanted):
                planned: Planned = pickle.loads(pickled)
                if kernel := kernels.get(planned.name):
                    kernel.prefer_for = tuple(sorted({*kernel.prefer_for, *planned.prefer_for}))
                else:
                    kernel = kernels[planned.name] = self._kernel(planned, shard, (source, place))
                if source.library not in kernel.libraries:
                    kernel.libraries += (source.library,)
        return [kernels[name] for name in shard.names]

    def _planned_in(self, number: int) -> PickledKernels:
        if number not in self._loaded:
            self._loaded[number] = self._plans.kernels(self._layout.sources[number])
        return self._loaded[number]

    def _kernel(self, planned: Planned, shard: Shard, place: tuple[PieceOf, int]) -> Kernel:
        name, parameters, uses, sizes, info = planned
        context = self._context_of[uses]
        key = digest_bytes(f"{PAYLOAD_FORMAT} {context} {parameters}".encode())
        return Kernel(shard.target, name, info, parameters, uses.fragments, context, key, sizes, shard, place)

    def _add_context(self, uses: Uses) -> str:
        parts = {"the generator": code_digest("generator"), "the toolchain": self._toolchain}
        for name in self._templates.closure(uses.templates):
            parts[f"templates/{name}"] = self._templates.digests.get(name, "absent")
        for path in uses.fragments:
            parts |= reach_parts(self.snapshot.fragments.reaches[path])
        context = digest(parts)
        self.contexts[context] = parts
        return context

    def _hint(self, pattern: str) -> str:
        from difflib import get_close_matches

        names = sorted({name for shard in self.shards for name in shard.names})
        nearest = get_close_matches(pattern, names[:_MOST_COMPARED], n=1)
        return f"the nearest is {nearest[0]}" if nearest else "`subtile list` names them"


def read_fragments(project: Path, specs: list[SpecFile], named: dict[str, tuple[str, ...]]) -> UserFiles:
    problems = []
    for spec in specs:
        for name in named.get(spec.library, ()):
            path = project / name
            if not path.is_file():
                problems.append(f"{_place(spec, name)}: fragments: the project has no file {name}")
            elif not path.resolve().is_relative_to(project.resolve()):
                problems.append(f"{_place(spec, name)}: fragments: {name} is a link that leaves the project")
    if problems:
        raise SubtileError("\n".join(problems))
    return survey(project, {name for names in named.values() for name in names})


def _place(spec: SpecFile, fragment: str) -> str:
    from subtile.spec.loader import SpecReader

    return f"{spec.path}:{SpecReader(spec.data, spec.path).fragment_lines[fragment]}"
