"""The files of one profile's folder: a lazy master per target, and a shard per code object."""

import json
from collections.abc import Iterable
from pathlib import Path

import msgpack

from subtile.index import Entry, Index
from subtile.release.hipblaslt.profiles import Profile
from subtile.release.hipblaslt.records import solution_indices, solution_record
from subtile.release.hipblaslt.tree import grouped, master_tree, shard_stem, shard_tree

NOT_EXPORTED_FILE = "not-exported.json"


def export(libraries: Iterable[Index], profile: Profile, folder: Path) -> list[dict[str, str]]:
    """Fill the new `folder`. Returns the solutions that the profile cannot carry, each with the reason."""
    by_target = {library.target: library for library in libraries}
    carried: list[Entry] = []
    left_out = []
    for target, library in sorted(by_target.items()):
        for entry in sorted(library, key=lambda entry: entry.name):
            if reason := profile.obstacle(entry.info.solution):
                left_out.append({"target": target, "solution": entry.name, "reason": reason})
            else:
                carried.append(entry)
    indices = solution_indices(entry.info.solution for entry in carried)

    folder.mkdir(parents=True)
    for stem, entries in grouped(carried, shard_stem).items():
        library = by_target[entries[0].info.solution.target]
        (folder / f"{stem}.co").write_bytes(library.load_code_object(entries[0].code_object))
        records = [solution_record(entry.info, indices[entry.info.solution], profile) for entry in entries]
        _pack(
            folder / f"{stem}.dat", {"solutions": records, "library": shard_tree(entries, indices, profile)}
        )
    for target, entries in grouped(carried, lambda entry: entry.info.solution.target).items():
        # A solution kept in the master would never have its code object loaded.
        master = {"solutions": [], "library": master_tree(entries, profile)}
        _pack(folder / f"TensileLibrary_lazy_{target}.dat", master)
    if profile.mapping_file and carried:
        _pack(folder / profile.mapping_file, {indices[e.info.solution]: shard_stem(e) for e in carried})
    (folder / NOT_EXPORTED_FILE).write_text(json.dumps(left_out, indent=2) + "\n")
    return left_out


def _pack(path: Path, content: object) -> None:
    path.write_bytes(msgpack.packb(content))
