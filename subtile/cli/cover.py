"""`subtile cover`"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from subtile.base.errors import SubtileError
from subtile.base.user_files import read_at_most
from subtile.build.workers import free_memory_rarely
from subtile.cli import common, outputs
from subtile.spec.document import LIMITS
from subtile.tune.cover.choice import Chooser
from subtile.tune.cover.grid import Grid, read_grid
from subtile.tune.cover.spelling import spec_body
from subtile.tune.tuned_spec import SIGNATURE_OF_COVER, check_is_unedited, signed


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("grids", nargs="*", type=Path, metavar="GRID", help="files of problems (default: grids/*.yaml)")
    add("-C", dest="project", type=Path, default=Path(), metavar="DIR", help="the project (default: here)")


def run(arguments: Namespace) -> None:
    free_memory_rarely()
    paths = arguments.grids or sorted((arguments.project / "grids").glob("*.y*ml"))
    if not paths:
        raise SubtileError(f"{arguments.project / 'grids'} has no grid; docs/tuning.md shows one")
    grids: dict[Path, tuple[Path, Grid]] = {}
    for path in paths:
        if (output := arguments.project / "specs" / f"{path.stem}.yaml") in grids:
            raise SubtileError(f"{grids[output][0]} and {path} would both write {output}: rename one")
        grids[output] = path, read_grid(read_at_most(path, LIMITS.mebibytes), str(path))
        _check(output)
    for output, (path, grid) in grids.items():
        text, summary = _covered(path, grid)
        _check(output)  # it may have been edited meanwhile
        outputs.deliver(
            output, signed(f"{SIGNATURE_OF_COVER}, from the grid of this name.", text, output.parent)
        )
        print(f"wrote {output}: {summary}")


def _check(output: Path) -> None:
    if outputs.holds_data(output):
        check_is_unedited(output, SIGNATURE_OF_COVER, "`subtile cover`")


def _covered(path: Path, grid: Grid) -> tuple[str, str]:
    chooser, entries, losses = Chooser(grid.scope), [], []
    for line, members in tqdm(grid.entries.items(), unit=" entries", leave=False, disable=None):
        if not (choices := list(chooser.choose(members))):
            raise SubtileError(f"{path}:{line}: no target can run any of this entry's problems")
        entries.append([choice.solutions for choice in choices])
        losses += [choice.losses for choice in choices]
    usual, worst = np.percentile(np.concatenate(losses), [90, 100])
    kernels = common.count(
        len({solution for entry in entries for each in entry for solution in each}), "kernel"
    )
    return spec_body(
        entries
    ), f"{kernels}, which lose {usual:.0%} at the 90th percentile and {worst:.0%} at worst"
