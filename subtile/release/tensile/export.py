"""The files of one profile's folder: a lazy master per target, and a shard per code object."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgpack

from subtile.contract.abi import HIPBLASLT, abi_of
from subtile.contract.kernel import KernelInfo
from subtile.contract.solution import Solution
from subtile.index import Entry, Index
from subtile.release.tensile.predicates import Node
from subtile.release.tensile.profiles import Profile
from subtile.release.tensile.records import solution_indices, solution_record
from subtile.release.tensile.tree import (
    by_hardware,
    grouped,
    master_rows,
    other_compute_units,
    shard_stem,
    shard_tree,
)

NOT_EXPORTED_FILE = "not-exported.json"


class Shards(NamedTuple):
    """What a master and the mapping file need to know of the shards in a folder."""

    entries: dict[str, list[Entry]]  # by target, each naming its shard's code object
    indices: dict[Solution, int]
    mapping: dict[int, str]  # each index's shard
    left_out: list[dict[str, str]]  # the solutions that the profile cannot carry, each with the reason

    def mapping_for(self, target: str, profile: Profile) -> dict[int, str]:
        """Select what the target's mapping file holds, which is everything if the targets share it."""
        is_shared = "{target}" not in str(profile.mapping_file)
        return {x: stem for x, stem in self.mapping.items() if is_shared or stem.endswith(f"_{target}")}


def export(
    libraries: Iterable[Index],
    profile: Profile,
    folder: Path,
    other_shards: Sequence[Sequence[Solution]] = (),
) -> list[dict[str, str]]:
    """Fill the new `folder`. Returns the solutions that the profile cannot carry, each with the reason.

    Targets may share the mapping file, so it also covers `other_shards`, which are exported apart.
    """
    folder.mkdir(parents=True)
    shards = write_shards(libraries, profile, folder, other_shards)
    for target, entries in shards.entries.items():
        write_master(folder, target, master_rows(entries, profile))
        if profile.mapping_file:
            pack(folder / profile.mapping_file.format(target=target), shards.mapping_for(target, profile))
    return shards.left_out


def write_shards(
    libraries: Iterable[Index],
    profile: Profile,
    folder: Path,
    other_shards: Sequence[Sequence[Solution]] = (),
    lowest_index: int = 0,
) -> Shards:
    carried: list[Entry] = []
    left_out = []
    for library in sorted(libraries, key=lambda library: library.target):
        entries = sorted(library, key=lambda entry: entry.name)
        reasons = {entry.name: _obstacle(entry.info, profile) for entry in entries}
        left_out += [
            {"target": library.target, "solution": name, "reason": reason}
            for name, reason in reasons.items()
            if reason
        ]
        usable = (entry for entry in entries if not reasons[entry.name])
        for code_object, shard in grouped(usable, lambda entry: entry.code_object).items():
            file = f"{_stem([entry.info.solution for entry in shard])}.co"
            (folder / file).write_bytes(library.load_code_object(code_object))
            _add_companions(folder / file, [entry.info.solution for entry in shard])
            carried += [entry._replace(code_object=file) for entry in shard]
    carried.sort(key=lambda entry: entry.name)

    stems = {entry.info.solution: shard_stem(entry) for entry in carried}
    for other in other_shards:
        if solutions := [solution for solution in other if not profile.obstacle(solution)]:
            stems |= dict.fromkeys(solutions, _stem(solutions))
    indices = solution_indices(stems, lowest_index)

    by_target = grouped(carried, lambda entry: entry.info.solution.target)
    for target, entries in by_target.items():
        counts = other_compute_units(entries)
        for stem, shard in grouped(entries, shard_stem).items():
            records = [solution_record(entry.info, indices[entry.info.solution], profile) for entry in shard]
            rows = by_hardware(target, counts, partial(shard_tree, shard, indices, profile))
            pack(folder / f"{stem}.dat", {"solutions": records, "library": _hardware(rows)})
    (folder / NOT_EXPORTED_FILE).write_text(json.dumps(left_out, indent=2) + "\n")
    mapping = dict(sorted((indices[solution], stem) for solution, stem in stems.items()))
    return Shards(by_target, indices, mapping, left_out)


def _add_companions(shard: Path, solutions: list[Solution]) -> None:
    """Link in the kernels that hipBLASLt looks up by name, in the shard of the one that they follow."""
    if symbols := {name: x for each in solutions for name, x in HIPBLASLT.companions(each).items()}:
        # Imported here, since a merge of any other kernels needs none of the build's dependencies.
        from subtile.codegen.generator import render_builtin
        from subtile.toolchain import build_code_object, find_toolchain, listing
        from subtile.toolchain.linker import kernels_in, link

        target = solutions[0].target
        companions = build_code_object(listing(render_builtin(symbols), target), target)
        link([*kernels_in(companions), *kernels_in(shard.read_bytes())], target, find_toolchain(), shard)


def _obstacle(info: KernelInfo, profile: Profile) -> str | None:
    if info.solution.problem.tiled_b and abi_of(info.solution) is HIPBLASLT and not info.serves_hipblaslt:
        return "an older subtile built it, and it takes another leading dimension for its tiled B"
    return profile.obstacle(info.solution)


def master_file(target: str) -> str:
    return f"TensileLibrary_lazy_{target}.dat"


def write_master(folder: Path, target: str, rows: list[Node], other_keys: Node | None = None) -> None:
    """Write a master with no solutions, as the code object of one there would never be loaded."""
    pack(folder / master_file(target), {**(other_keys or {"solutions": []}), "library": _hardware(rows)})


def pack(path: Path, content: object) -> None:
    path.write_bytes(msgpack.packb(content))


def _hardware(rows: list[Node]) -> Node:
    return {"type": "Hardware", "rows": rows}


def _stem(shard: Sequence[Solution]) -> str:
    """Name a shard by its kernels' names alone, so that an unbuilt target's shards have names too."""
    names = " ".join(sorted(solution.name for solution in shard))
    return f"TensileLibrary_subtile_{hashlib.sha256(names.encode()).hexdigest()[:16]}_{shard[0].target}"
