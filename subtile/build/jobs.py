"""The work that may run in another process or on another machine. Jobs take and give values, never paths."""

import threading
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import msgpack

from subtile.base.errors import SubtileError
from subtile.base.user_code import NewInputs, only_known_inputs
from subtile.build.inputs import Snapshot
from subtile.build.own_kernels import BuiltSource, linked
from subtile.build.planning import Geometry, restore
from subtile.build.sources import code_digest, is_unchanged_on_disk
from subtile.contract.unit import Assembly
from subtile.toolchain import Toolchain, find_toolchain, listing
from subtile.toolchain.encoder import Encoded, Encoder

if TYPE_CHECKING:
    from subtile.codegen.generator import Generator
    from subtile.contract.kernel import KernelInfo
    from subtile.contract.solution import Solution
    from subtile.debug.listings import Listing
    from subtile.geometry import AnyPlan
    from subtile.verify import Verdict

Result = TypeVar("Result")
_ENCODED_TOGETHER = 16
_one_at_a_time = threading.Lock()  # generator, encoder and emulator all memoize


class Mismatch(SubtileError):
    """A worker would not compute what the build's keys promise."""


class Made(NamedTuple):
    """A solution's kernels, as the cache holds them."""

    packed: bytes  # for `unpack`
    code_bytes: int  # of the first
    warnings: list[str]


class Requirement(NamedTuple):
    """What a worker must share with the build."""

    stage: str
    code: str
    llvm: str | None = None  # where to look for the toolchain
    toolchain: str | None = None

    def check(self) -> None:
        if code_digest(self.stage) != self.code:
            raise Mismatch(f"its {self.stage} differs from this build's")
        if self.toolchain and (identity := _toolchain(self.llvm).identity) != self.toolchain:
            raise Mismatch(f"its toolchain is {identity}, not {self.toolchain}")


def run_job(requirement: Requirement, job: Callable[..., Result], *arguments: Any) -> Result:
    with _one_at_a_time:
        requirement.check()
        try:
            with only_known_inputs():
                result = job(*arguments)
        except NewInputs:
            _generators.clear()  # or a later job could reuse what came of those inputs, without reading them
            raise
        if not _loaded_what_was_hashed(requirement.stage):
            raise Mismatch(f"the source of its {requirement.stage} changed while it was starting")
        return result


@cache
def _loaded_what_was_hashed(stage: str) -> bool:
    return is_unchanged_on_disk(stage)


def generate(
    snapshot: Snapshot, llvm: str | None, solutions: list["Solution"]
) -> tuple[list[bytes], str | None]:
    """Generate packed kernels for one target. Stop at the first failure, and give its message."""
    from subtile.geometry import plan

    made, failure = _generate(snapshot, llvm, list(map(plan, solutions)))
    return [each.packed for each in made], failure


def generate_planned(
    snapshot: Snapshot, llvm: str | None, geometries: list[Geometry]
) -> tuple[list[Made], str | None]:
    """Generate as `generate` does, from stored geometries, and keep the warnings."""
    return _generate(snapshot, llvm, list(map(restore, geometries)))


def _generate(
    snapshot: Snapshot, llvm: str | None, plans: list["AnyPlan | BuiltSource"]
) -> tuple[list[Made], str | None]:
    made: list[Made] = []
    for is_source, run in groupby(plans, lambda each: isinstance(each, BuiltSource)):
        group: list[Any] = list(run)
        more, failure = (map(_as_written, group), None) if is_source else _encode(snapshot, llvm, group)
        made += more
        if failure:
            return made, failure
    return made, None


def code_object(snapshot: Snapshot, llvm: str | None, geometry: Geometry) -> bytes:
    """Link one solution's kernels alone."""
    made, failure = _generate(snapshot, llvm, [planned := restore(geometry)])
    if failure:
        raise SubtileError(failure)
    return linked(unpack(made[0].packed), planned.solution.target, _toolchain(llvm))


def _as_written(source: BuiltSource) -> Made:
    return Made(msgpack.packb(source.kernels), len(source.kernels[0].code), list(source.warnings))


def _encode(snapshot: Snapshot, llvm: str | None, plans: list["AnyPlan"]) -> tuple[list[Made], str | None]:
    generator, encoder = generator_for(snapshot), _encoder(_toolchain(llvm), plans[0].solution.target)
    made: list[Made] = []
    try:
        for group in _render(generator, plans):
            encoded = encoder.encode_all([kernel for kernels in group for kernel in kernels])
            for kernels in group:
                own = [next(encoded) for _ in kernels]
                made.append(Made(msgpack.packb(own), len(own[0].code), warnings_of(kernels)))
    except SubtileError as error:
        return made, str(error)
    return made, None


def _render(generator: "Generator", plans: list["AnyPlan"]) -> Iterator[list[tuple[Assembly, ...]]]:
    """Render in groups. The solutions before a failure still come, so that their work is kept."""
    for start in range(0, len(plans), _ENCODED_TOGETHER):
        group = []
        try:
            for planned in plans[start : start + _ENCODED_TOGETHER]:
                group.append(generator.render_plan(planned))
        except SubtileError:
            yield group
            raise
        yield group


def warnings_of(kernels: tuple[Assembly, ...]) -> list[str]:
    return list(dict.fromkeys(warning for kernel in kernels for warning in kernel.warnings))


def unpack(payload: bytes) -> list[Encoded]:
    """Give a solution's kernels, in the order of their launches."""
    return [Encoded(*fields) for fields in msgpack.unpackb(payload)]


def describe(snapshot: Snapshot, geometries: list[Geometry]) -> list[tuple[str, list[str]]]:
    """Write each geometry as JSON, with no warnings."""
    import json

    from subtile import geometry

    return [(json.dumps(geometry.describe(restore(each)), indent=2) + "\n", []) for each in geometries]


def spell_out(snapshot: Snapshot, geometries: list[Geometry]) -> list[tuple[str, list[str]]]:
    """Write each solution as a complete assembly file with named registers, and its warnings."""
    texts = []
    for planned in map(restore, geometries):
        if isinstance(planned, BuiltSource):
            texts.append((planned.listing, list(planned.warnings)))
            continue
        kernels = generator_for(snapshot).render_plan(planned, named=True)
        texts.append((listing(kernels, planned.solution.target), warnings_of(kernels)))
    return texts


def verify(infos: list["KernelInfo"], code_object: bytes, choices: dict[str, Any]) -> list["Verdict"]:
    from subtile.verify import verify_kernel

    return [verify_kernel(info, code_object, **choices) for info in infos]


def listings(snapshot: Snapshot, llvm: str | None, geometry: Geometry, linked: bytes) -> dict[str, "Listing"]:
    """Work out the files and lines of a solution's kernels, which are in the code object `linked`."""
    from subtile.codegen.origins import TracedGenerator
    from subtile.contract.launch import launch_plan
    from subtile.debug.listings import Listing, generated_lines
    from subtile.debug.source_lines import source_lines
    from subtile.emulator import instructions

    planned = restore(geometry)
    decoded = {step.kernel: instructions(linked, step.kernel) for step in launch_plan(planned.info).steps}
    if not isinstance(planned, BuiltSource):
        generators = generator_for(snapshot), generator_for(snapshot, TracedGenerator)
        return {name: Listing(lines) for name, lines in generated_lines(planned, *generators, decoded)}
    tools = planned.solution.target, _toolchain(llvm)
    return {
        kernel.name: Listing(source_lines(planned.file, symbol, *tools, decoded[kernel.name]))
        for kernel, symbol in zip(planned.kernels, planned.symbols, strict=True)
    }


def locate(snapshot: Snapshot, llvm: str | None, geometry: Geometry, linked: bytes, message: str) -> str:
    """Add the files and lines to a failure's message."""
    from subtile.debug.listings import with_origins

    return with_origins(message, listings(snapshot, llvm, geometry, linked))


def study(snapshot: Snapshot, llvm: str | None, geometry: Geometry, linked: bytes) -> bytes:
    from subtile.report import study

    return study(restore(geometry).info, linked, listings(snapshot, llvm, geometry, linked))


_toolchain = cache(find_toolchain)


@lru_cache(maxsize=3)  # a build takes few targets at a time
def _encoder(toolchain: Toolchain, target: str) -> Encoder:
    return Encoder(toolchain, target)


_generators: dict[type, tuple[object, "Generator"]] = {}


def generator_for(snapshot: Snapshot, kind: type["Generator"] | None = None) -> "Generator":
    from subtile.codegen.generator import Generator

    inputs = snapshot, getattr(snapshot.fragments, "__dict__", None)  # `UserFiles` has more than its texts
    if (kind := kind or Generator) not in _generators or _generators[kind][0] != inputs:
        _generators[kind] = inputs, kind(*snapshot)
    return _generators[kind][1]
