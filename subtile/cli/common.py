"""Flags and output that several commands share."""

import dataclasses
from argparse import ArgumentParser, Namespace
from collections.abc import Collection, Sequence
from pathlib import Path

from subtile.build.options import DEFAULT_CACHE_SIZE, DEVICES, Options, parse_size


def add_folders(parser: ArgumentParser) -> None:
    parser.add_argument("-C", dest="project", type=Path, metavar="DIR", help="the project (default: here)")
    parser.add_argument("--out", type=Path, metavar="DIR", help="its output folder (default: its out/)")


def add_project(parser: ArgumentParser) -> None:
    """Add the flags that decide which kernels there are."""
    add = parser.add_argument
    add_folders(parser)
    add("--target", dest="targets", action="append", metavar="GPU", help="only this GPU; may be repeated")
    add("--llvm", metavar="DIR", help="use this ROCm or LLVM (default: $SUBTILE_LLVM, or ours)")


def add_shared_cache(parser: ArgumentParser) -> None:
    parser.add_argument("--cache", metavar="DIR_OR_URL", help="a shared cache (default: $SUBTILE_CACHE)")


def add_build(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add_project(parser)
    add("-j", "--jobs", type=int, metavar="N", help="tasks at once (default: one for each CPU; 1 on a GPU)")
    add_shared_cache(parser)
    add(
        "--cache-size", type=parse_size, metavar="SIZE", help=f"of each cache (default: {DEFAULT_CACHE_SIZE})"
    )
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")


def add_verify(parser: ArgumentParser) -> None:
    add_build(parser)
    parser.add_argument("--device", type=str.lower, choices=DEVICES, help="where to run (default: emulator)")
    parser.add_argument("--junit", type=Path, metavar="FILE", help="write the results as JUnit XML")


def add_watch(parser: ArgumentParser) -> None:
    parser.add_argument("--watch", action="store_true", help="run again at each save, until Ctrl-C")


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON instead")


def options_from(arguments: Namespace) -> Options:
    given = {field.name: getattr(arguments, field.name, None) for field in dataclasses.fields(Options)}
    given["targets"] = tuple(sorted({target.lower() for target in given["targets"] or ()}))
    given["kernels"] = tuple(given["kernels"] or ())
    if given["device"] == "hip" and given["jobs"] is None:
        given["jobs"] = 1  # several processes on one GPU can hang it
    return Options(**{name: value for name, value in given.items() if value is not None})


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def unknown_columns(file: object, names: Collection[str]) -> str:
    listed = ", ".join(f"{name[:40]!a}" for name in sorted(names)[:20])
    return f"warning: {file}: ignored {count(len(names), 'unknown column')}: {listed}"


def print_table(rows: Sequence[Sequence[object]]) -> None:
    """Print aligned columns, with numbers to the right."""
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    sides = [">" if isinstance(cell, int) else "<" for cell in rows[-1]] if rows else []
    for row in rows:
        cells = (f"{cell!s:{side}{width}}" for cell, side, width in zip(row, sides, widths, strict=True))
        print("  ".join(cells).rstrip())
