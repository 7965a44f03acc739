"""`subtile calibrate`"""

import sys
from argparse import ArgumentParser, Namespace
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import numpy as np

from subtile.base.errors import SubtileError
from subtile.base.user_files import read_at_most, write_output
from subtile.cli import common, sizes
from subtile.contract.speed_constants import Constants, constants_for
from subtile.runtime.calibration import calibration_text, read_calibration
from subtile.runtime.cost import Floats
from subtile.runtime.folders import open_index
from subtile.runtime.timings import read_timings
from subtile.tune.calibration.fit import errors, fit, held_out_errors
from subtile.tune.calibration.samples import Sample, tabulated, timed


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="+", type=Path, metavar="TIMINGS", help="from `subtile bench -o`, or a table of times"
    )
    common.add_folders(parser)
    parser.add_argument(
        "--lib", type=Path, metavar="DIR", help="the library that was timed (default: out/lib)"
    )
    parser.add_argument("--afresh", action="store_true", help="start from first guesses, not from our fit")
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="the file to write (default: print)"
    )


def run(arguments: Namespace) -> None:
    if arguments.output:
        _check_replaceable(arguments.output)
    samples = [sample for path in arguments.files for sample in _read(path, arguments)]
    if not samples:
        raise SubtileError("there are no timings to fit")
    defaults = {target: constants_for(target) for target in sorted({sample.target for sample in samples})}
    start = dict.fromkeys(defaults, Constants()) if arguments.afresh else defaults
    fitted = fit(samples, start)
    stages = {
        "our defaults": errors(samples, defaults),
        "fitted": errors(samples, fitted),
        "fitted, on unseen M and K": held_out_errors(samples, start),
    }
    with redirect_stdout(sys.stdout if arguments.output else sys.stderr):
        rows = [(name, *_spread(found)) for name, found in stages.items() if found is not None]
        heading = f"error on {common.count(len(samples), 'timing')}"
        common.print_table([(heading, "median", "90th percentile"), *rows])
    if arguments.output:
        write_output(arguments.output, calibration_text(fitted).encode())
        print(f"wrote {arguments.output}, for {' and '.join(fitted)}")
    else:
        print(calibration_text(fitted), end="")


def _check_replaceable(path: Path) -> None:
    if not path.parent.is_dir():
        raise SubtileError(f"cannot write {path}: {path.parent} is not a folder")
    try:
        if path.exists():
            read_calibration(path)
    except SubtileError:
        raise SubtileError(f"{path} exists and is not a calibration: remove it or name another") from None


def _read(path: Path, arguments: Namespace) -> list[Sample]:
    if read_at_most(path, 128).lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"{"):
        return list(timed(read_timings(path), partial(open_index, sizes.library_folder(arguments))))
    samples, skipped = tabulated(path)
    for reason, rows in skipped.most_common():
        print(f"warning: {path}: left out {common.count(rows, 'row')} with {reason}", file=sys.stderr)
    return samples


def _spread(found: Floats) -> list[str]:
    return [f"{error:.1%}" for error in np.percentile(found, [50, 90])]
