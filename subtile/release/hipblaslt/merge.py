"""A folder in which our kernels stand beside an installed hipBLASLt's."""

import json
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from subtile.base.errors import SubtileError
from subtile.base.target_ids import processor_of
from subtile.index import Index
from subtile.release.hipblaslt import overrides
from subtile.release.hipblaslt.export import Shards, pack, write_master, write_shards
from subtile.release.hipblaslt.stock import Stock
from subtile.release.hipblaslt.tree import master_rows, tuned_rows
from subtile.target import TARGETS

ORDERS = ("tuned", "first", "last")
RECORD_FILE = "subtile-merge.json"  # also says which files a later merge may replace
TUNABLEOP_FILE = "tunableop.csv"


class MergeOptions(NamedTuple):
    order: str = "tuned"
    copy: bool = False  # the stock files, which are otherwise linked
    compute_units: int | None = None  # of the GPU that the text files are for
    git_revision: str | None = None  # for the override files
    tunableop: Path | None = None  # a file that PyTorch wrote


class Merged(NamedTuple):
    kernels: dict[str, int]  # how many of ours, by target
    tuned_sizes: int
    left_out: list[dict[str, str]]
    has_overrides: bool


def merge(libraries: Sequence[Index], stock: Stock, folder: Path, options: MergeOptions) -> Merged:
    _refuse_older_kernels(libraries, stock)
    with _replacing(folder, stock) as new:
        shards = write_shards(libraries, stock.profile, new, lowest_index=stock.largest_index + 1)
        if not shards.entries:
            reasons = sorted({item["reason"] for item in shards.left_out})
            raise SubtileError(
                f"hipBLASLt can use none of these kernels: {'; '.join(reasons) or 'there are none'}"
            )
        for target, entries in shards.entries.items():
            theirs, other_keys = stock.master(target)
            ours = master_rows(entries, stock.profile)
            rows = {
                "first": [*ours, *theirs],
                "last": [*theirs, *ours],
                "tuned": [*tuned_rows(entries, stock.profile), *theirs, *ours],
            }
            write_master(new, target, rows[options.order], other_keys)
        pack(new / stock.mapping_file, stock.mapping | shards.mapping)
        merged = _write_text_files(shards, stock, new, options)
        _write_record(shards, stock, new, options.order)
        _add_stock_files(stock, new, options.copy)  # last, so that nothing is written through a link
    return merged


def _refuse_older_kernels(libraries: Sequence[Index], stock: Stock) -> None:
    for entry in (entry for library in libraries for entry in library):
        solution = entry.info.solution
        needs_more = solution.split_k > 1 or (solution.bias, solution.activation) != ("none", "none")
        is_left_out = solution.tiled_b or stock.profile.obstacle(solution)
        if needs_more and not entry.info.serves_hipblaslt and not is_left_out:
            raise SubtileError(
                f"an older subtile built this library, and under hipBLASLt its {entry.name} "
                "could give wrong results; build it again"
            )


def _write_text_files(shards: Shards, stock: Stock, folder: Path, options: MergeOptions) -> Merged:
    choices = {
        target: overrides.tuned_choices(
            entries, shards.indices, options.compute_units or TARGETS[target].compute_units
        )
        for target, entries in shards.entries.items()
    }
    revision = stock.git_revision() if options.git_revision is None else options.git_revision
    if revision is not None:
        for target, own in choices.items():
            (folder / f"override-{target}.txt").write_text(overrides.override_file(own, revision))
    if options.tunableop:
        lines = overrides.read_tunableop(options.tunableop)
        gpu = processor_of(overrides.tunableop_target(lines) or "no GPU that it names")
        if gpu not in choices:
            raise SubtileError(
                f"{options.tunableop} is for {gpu}, but the kernels are for {', '.join(choices)}"
            )
        (folder / TUNABLEOP_FILE).write_text(overrides.tunableop_file(choices[gpu], lines))
    kernels = {target: len(entries) for target, entries in sorted(shards.entries.items())}
    return Merged(kernels, sum(map(len, choices.values())), shards.left_out, revision is not None)


def _write_record(shards: Shards, stock: Stock, folder: Path, order: str) -> None:
    indices = {
        target: {entry.name: shards.indices[entry.info.solution] for entry in entries}
        for target, entries in shards.entries.items()
    }
    files = sorted({RECORD_FILE, *(path.name for path in (*folder.iterdir(), *stock.folder.iterdir()))})
    record = {"stock": str(stock.folder), "order": order, "indices": indices, "files": files}
    (folder / RECORD_FILE).write_text(json.dumps(record, indent=2, sort_keys=True) + "\n")


def _add_stock_files(stock: Stock, folder: Path, copy: bool) -> None:
    for source in stock.folder.iterdir():
        if (place := folder / source.name).exists():
            continue
        if not copy:
            place.symlink_to(source)
        elif source.is_dir():
            shutil.copytree(source, place)
        else:
            shutil.copyfile(source, place)


@contextmanager
def _replacing(folder: Path, stock: Stock) -> Iterator[Path]:
    """An empty folder, which takes the place of `folder` only once it is whole."""
    try:
        folder = folder.resolve()
    except RuntimeError as error:
        raise SubtileError(f"{folder} is a link to itself") from error
    if folder.is_relative_to(stock.folder) or stock.folder.is_relative_to(folder):
        raise SubtileError(
            f"{folder} overlaps hipBLASLt's own folder, which is never changed; choose another"
        )
    if folder.exists() and (strangers := _strangers(folder)):
        raise SubtileError(f"{folder} holds {strangers[0]}, which no merge wrote; choose another folder")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".merge-") as scratch:
        (new := Path(scratch, "new")).mkdir()
        yield new
        if folder.exists():
            folder.rename(Path(scratch, "old"))
        new.rename(folder)


def _strangers(folder: Path) -> list[str]:
    try:
        written = set(json.loads((folder / RECORD_FILE).read_text())["files"])
    except (OSError, ValueError, LookupError, TypeError):
        written = set()
    return sorted({path.name for path in folder.iterdir()} - written)
