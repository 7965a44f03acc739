"""A folder in which our kernels stand beside an installed hipBLASLt's or rocBLAS's."""

import os
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from subtile.base.errors import SubtileError
from subtile.contract.abi import ROCBLAS
from subtile.index import Index
from subtile.release.tensile import merged_folder, overrides, tunableop
from subtile.release.tensile.export import Shards, pack, write_master, write_shards
from subtile.release.tensile.predicates import Node, check
from subtile.release.tensile.refresh import Recipe
from subtile.release.tensile.stock import COMPRESSED, Stock
from subtile.release.tensile.tree import master_rows, tuned_rows
from subtile.target import TARGETS

ORDERS = ("tuned", "first", "last")


class MergeOptions(NamedTuple):
    order: str = "tuned"
    copy: bool = False  # the stock files, which are otherwise linked
    compute_units: int | None = None  # of the GPU that the text files are for
    git_revision: str | None = None  # for the override files
    tunableop: Path | None = None  # a file that PyTorch wrote
    llvm: str | None = None


class Merged(NamedTuple):
    kernels: dict[str, int]  # how many of ours, by target
    tuned_sizes: int
    left_out: list[dict[str, str]]
    has_overrides: bool


def merge(
    libraries: Sequence[Index],
    stock: Stock,
    folder: Path,
    options: MergeOptions,
    recipe: Recipe,
    left_out: Iterable[dict[str, str]] = (),
) -> Merged:
    profile, host = stock.profile, stock.profile.host.name
    folder = Path(os.path.realpath(folder))
    if folder.is_relative_to(stock.folder) or stock.folder.is_relative_to(folder):
        raise SubtileError(f"{folder} overlaps {host}'s own folder, which is never changed; choose another")
    with merged_folder.replacing(folder) as new:
        shards = write_shards(libraries, profile, new, (), stock.largest_index + 1, left_out, options.llvm)
        if not shards.entries:
            reasons = sorted({item["reason"] for item in shards.left_out})
            raise SubtileError(
                f"{host} can use none of these kernels: {'; '.join(reasons) or 'there are none'}"
            )
        for target, entries in shards.entries.items():
            theirs, other_keys = stock.master(target)
            ours = master_rows(entries, profile)
            # rocBLAS ends in kernels that were compiled for any GPU, and tuned for none.
            own = len(theirs) - (profile.host.abi is ROCBLAS and _ends_in_fallback(theirs))
            rows = {
                "first": [*ours, *theirs],
                "last": [*theirs, *ours],
                "tuned": [*tuned_rows(entries, profile), *theirs[:own], *ours, *theirs[own:]],
            }
            write_master(new, target, rows[options.order], other_keys)
            if profile.mapping_file:
                file = profile.mapping_file.format(target=target)
                pack(new / file, stock.mappings.get(file, {}) | shards.mapping_for(target, profile))
        merged = _write_text_files(shards, stock, folder, new, options)
        recipe.write(new)
        _add_stock_files(stock, new, options.copy)  # late, so that nothing is written through a link
        indices = {
            target: {entry.name: shards.indices[entry.info.solution] for entry in entries}
            for target, entries in shards.entries.items()
        }
        merged_folder.write_record(new, stock=str(stock.folder), order=options.order, indices=indices)
    return merged


def _ends_in_fallback(rows: list[Node]) -> bool:
    return bool(rows) and rows[-1]["predicate"] == check("TruePred")


def _write_text_files(shards: Shards, stock: Stock, old: Path, folder: Path, options: MergeOptions) -> Merged:
    choices = {
        target: overrides.tuned_choices(
            entries, shards.indices, options.compute_units or TARGETS[target].compute_units
        )
        for target, entries in shards.entries.items()
    }
    kernels = {target: len(entries) for target, entries in sorted(shards.entries.items())}
    merged = Merged(kernels, sum(map(len, choices.values())), shards.left_out, has_overrides=False)
    if stock.profile.host.abi is ROCBLAS:
        return merged
    revision = stock.git_revision() if options.git_revision is None else options.git_revision
    if not stock.profile.ranks_ours:  # an override would reach them for arrays of pointers too
        revision = None
    if revision is not None:
        for target, own in choices.items():
            (folder / f"override-{target}.txt").write_text(overrides.override_file(own, revision))
    removed = merged_folder.recorded_indices(old) - set(shards.indices.values())
    for name, text in tunableop.results_files(old, options.tunableop, choices, removed).items():
        (folder / name).write_text(text, encoding="utf-8")
    return merged._replace(has_overrides=revision is not None)


def _add_stock_files(stock: Stock, folder: Path, copy: bool) -> None:
    ours = {path.name for path in folder.iterdir()}
    for name, source in stock.files.items():
        if name.removesuffix(COMPRESSED) in ours:  # the host would prefer a compressed table to ours
            continue
        place = folder / name
        if not copy:
            place.symlink_to(source)
        elif source.is_dir():
            shutil.copytree(source, place)
        else:
            shutil.copyfile(source, place)
