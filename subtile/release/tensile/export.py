"""The files of one profile's folder: a lazy master per target, and a shard per code object."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgpack

from subtile.contract.abi import HALF_FACTORS, HIPBLASLT, abi_of
from subtile.contract.kernel import KernelInfo
from subtile.contract.signature import arguments
from subtile.contract.solution import DEFAULTS, Solution
from subtile.index import Entry, Index
from subtile.release.tensile.predicates import Node
from subtile.release.tensile.profiles import Profile
from subtile.release.tensile.records import solution_indices, solution_record
from subtile.release.tensile.tree import (
    by_hardware,
    group_by,
    master_rows,
    other_compute_units,
    shard_stem,
    shard_tree,
)

NOT_EXPORTED_FILE = "not-exported.json"

LeftOut = list[dict[str, str]]  # the solutions that a profile cannot carry, each with the reason


class Shards(NamedTuple):
    """What a master and the mapping file need to know of the shards in a folder."""

    entries: dict[str, list[Entry]]  # by target, each naming its shard's code object
    indices: dict[Solution, int]
    mapping: dict[int, str]  # each index's shard
    left_out: LeftOut

    def mapping_for(self, target: str, profile: Profile) -> dict[int, str]:
        """Select what the target's mapping file holds, which is everything if the targets share it."""
        is_shared = "{target}" not in str(profile.mapping_file)
        return {x: stem for x, stem in self.mapping.items() if is_shared or stem.endswith(f"_{target}")}


def export(
    libraries: Iterable[Index],
    profile: Profile,
    folder: Path,
    other_shards: Sequence[Sequence[Solution]] = (),
    left_out: Iterable[dict[str, str]] = (),
    llvm: str | None = None,
) -> LeftOut:
    """Fill the new `folder`, and add to `left_out` the solutions that the profile cannot carry.

    Targets may share the mapping file, so it also covers `other_shards`, which are exported apart.
    """
    folder.mkdir(parents=True)
    shards = write_shards(libraries, profile, folder, other_shards, 0, left_out, llvm)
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
    left_out: Iterable[dict[str, str]] = (),
    llvm: str | None = None,
) -> Shards:
    carried, left_out = list[Entry](), list(left_out)
    for library in sorted(libraries, key=lambda library: library.target):
        entries = sorted(library, key=lambda entry: entry.name)
        reasons = {entry.name: _obstacle(entry.info, profile) for entry in entries}
        left_out += (left_out_row(library.target, name, reason) for name, reason in reasons.items() if reason)
        usable = (entry for entry in entries if not reasons[entry.name])
        for code_object, shard in group_by(usable, lambda entry: entry.code_object).items():
            file = f"{_stem([entry.info.solution for entry in shard], profile)}.co"
            _write_code(folder / file, library.load_code_object(code_object), shard, profile, llvm)
            carried += [entry._replace(code_object=file) for entry in shard]
    carried.sort(key=lambda entry: entry.name)

    stems = {entry.info.solution: shard_stem(entry) for entry in carried}
    for other in other_shards:
        if solutions := [solution for solution in other if not profile.obstacle(solution)]:
            stems |= dict.fromkeys(solutions, _stem(solutions, profile))
    indices = solution_indices(stems, profile, lowest_index)

    by_target = group_by(carried, lambda entry: entry.info.solution.target)
    for entries in by_target.values():
        counts = other_compute_units(entries)
        for stem, shard in group_by(entries, shard_stem).items():
            pack(folder / f"{stem}.dat", _shard_table(shard, indices, profile, counts))
    (folder / NOT_EXPORTED_FILE).write_text(json.dumps(left_out, indent=2) + "\n")
    mapping = dict(sorted((indices[solution], stem) for solution, stem in stems.items()))
    return Shards(by_target, indices, mapping, left_out)


def left_out_row(target: str, name: str, reason: str) -> dict[str, str]:
    return {"target": target, "solution": name, "reason": reason}


def _shard_table(
    shard: list[Entry], indices: dict[Solution, int], profile: Profile, counts: list[int]
) -> Node:
    """A kernel that also takes alpha and beta in f16 is a second solution for that, with the next index."""
    views = [(shard, indices, profile)]
    if halves := [x for x in shard if any(y.name == HALF_FACTORS for y in arguments(x.info.solution))]:
        following = {x.info.solution: indices[x.info.solution] + 1 for x in halves}
        views.append((halves, following, profile._replace(half_factors=True)))
    records, rows, target = list[Node](), list[Node](), shard[0].info.solution.target
    for entries, numbers, view in views:
        records += (solution_record(entry.info, numbers[entry.info.solution], view) for entry in entries)
        rows += by_hardware(target, counts, partial(shard_tree, entries, numbers, view))
    return {"solutions": records, "library": _hardware(rows)}


def _write_code(
    path: Path, code_object: bytes, shard: list[Entry], profile: Profile, llvm: str | None
) -> None:
    """Write a shard's code object, with its guards and the kernels that the host looks up by name."""
    infos, target = {entry.name: entry.info for entry in shard}, shard[0].info.solution.target
    symbols = {
        name: x for each in infos.values() for name, x in profile.host.abi.companions(each.solution).items()
    }
    unchecked = {name: unchecked_in(info.solution, profile) for name, info in infos.items()}
    if not symbols and not any(unchecked.values()):
        path.write_bytes(code_object)
        return
    # Imported here, since a merge of any other kernels needs none of the build's dependencies.
    from subtile.release.tensile.guards import guarded
    from subtile.toolchain import build_code_object, find_toolchain, listing
    from subtile.toolchain.encoder import Encoded
    from subtile.toolchain.linker import kernels_in, link

    toolchain, kernels = find_toolchain(llvm), list[Encoded]()
    if symbols:
        from subtile.codegen.generator import render_builtin

        kernels += kernels_in(build_code_object(listing(render_builtin(symbols), target), target, toolchain))
    for each in kernels_in(code_object):
        kernels.append(
            guarded(each, infos[each.name], names, llvm) if (names := unchecked.get(each.name)) else each
        )
    link(kernels, target, toolchain, path)


def unchecked_in(solution: Solution, profile: Profile) -> list[str]:
    return [each.name for each in arguments(solution) if each.name in profile.unchecked]


def _obstacle(info: KernelInfo, profile: Profile) -> str | None:
    solution = info.solution
    has_changed = any(solution.key(x) != DEFAULTS[x] for x in ("tiled_b", "split_k", "bias", "activation"))
    if has_changed and abi_of(solution) is HIPBLASLT and not info.serves_hipblaslt:
        return "an older subtile built it, and it takes other arguments; build it again"
    return profile.obstacle(solution)


def master_file(target: str) -> str:
    return f"TensileLibrary_lazy_{target}.dat"


def write_master(folder: Path, target: str, rows: list[Node], other_keys: Node | None = None) -> None:
    """Write a master with no solutions, as the code object of one there would never be loaded."""
    pack(folder / master_file(target), {**(other_keys or {"solutions": []}), "library": _hardware(rows)})


def pack(path: Path, content: object) -> None:
    path.write_bytes(msgpack.packb(content))


def _hardware(rows: list[Node]) -> Node:
    return {"type": "Hardware", "rows": rows}


def _stem(shard: Sequence[Solution], profile: Profile) -> str:
    """Name a shard by its kernels' names alone, so that an unbuilt target's shards have names too."""
    names = " ".join(sorted(solution.name for solution in shard))
    return f"{profile.host.shard_prefix}{hashlib.sha256(names.encode()).hexdigest()[:16]}_{shard[0].target}"
