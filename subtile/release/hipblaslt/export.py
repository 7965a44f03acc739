"""The files of one profile's folder: a lazy master per target, and a shard per code object."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

import msgpack

from subtile.contract.solution import Solution
from subtile.index import Entry, Index
from subtile.release.hipblaslt.profiles import Profile
from subtile.release.hipblaslt.records import solution_indices, solution_record
from subtile.release.hipblaslt.sizes import other_compute_units
from subtile.release.hipblaslt.tree import by_hardware, grouped, master_tree, shard_stem, shard_tree

NOT_EXPORTED_FILE = "not-exported.json"


def export(
    libraries: Iterable[Index],
    profile: Profile,
    folder: Path,
    other_shards: Sequence[Sequence[Solution]] = (),
) -> list[dict[str, str]]:
    """Fill the new `folder`. Returns the solutions that the profile cannot carry, each with the reason.

    All targets share the mapping file, so it also covers `other_shards`, which are exported apart.
    """
    carried: list[Entry] = []
    left_out = []
    folder.mkdir(parents=True)
    for library in sorted(libraries, key=lambda library: library.target):
        entries = sorted(library, key=lambda entry: entry.name)
        reasons = {entry.name: profile.obstacle(entry.info.solution) for entry in entries}
        left_out += [
            {"target": library.target, "solution": name, "reason": reason}
            for name, reason in reasons.items()
            if reason
        ]
        usable = (entry for entry in entries if not reasons[entry.name])
        for code_object, shard in grouped(usable, lambda entry: entry.code_object).items():
            file = f"{_stem([entry.info.solution for entry in shard])}.co"
            (folder / file).write_bytes(library.load_code_object(code_object))
            carried += [entry._replace(code_object=file) for entry in shard]
    carried.sort(key=lambda entry: entry.name)

    stems = {entry.info.solution: shard_stem(entry) for entry in carried}
    for other in other_shards:
        if solutions := [solution for solution in other if not profile.obstacle(solution)]:
            stems |= dict.fromkeys(solutions, _stem(solutions))
    indices = solution_indices(stems)

    for target, entries in grouped(carried, lambda entry: entry.info.solution.target).items():
        counts = other_compute_units(entries)
        for stem, shard in grouped(entries, shard_stem).items():
            records = [solution_record(entry.info, indices[entry.info.solution], profile) for entry in shard]
            tree = by_hardware(target, counts, partial(shard_tree, shard, indices, profile))
            _pack(folder / f"{stem}.dat", {"solutions": records, "library": tree})
        # A solution kept in the master would never have its code object loaded.
        master = {
            "solutions": [],
            "library": by_hardware(target, counts, partial(master_tree, entries, profile)),
        }
        _pack(folder / f"TensileLibrary_lazy_{target}.dat", master)
    if profile.mapping_file and carried:
        _pack(folder / profile.mapping_file, dict(sorted((indices[s], stem) for s, stem in stems.items())))
    (folder / NOT_EXPORTED_FILE).write_text(json.dumps(left_out, indent=2) + "\n")
    return left_out


def _stem(shard: Sequence[Solution]) -> str:
    """It comes from the kernels' names alone, so that it is known for a target that has not been built."""
    names = " ".join(sorted(solution.name for solution in shard))
    return f"TensileLibrary_subtile_{hashlib.sha256(names.encode()).hexdigest()[:16]}_{shard[0].target}"


def _pack(path: Path, content: object) -> None:
    path.write_bytes(msgpack.packb(content))
