"""`subtile calibrate`"""

import sys
from argparse import ArgumentParser, Namespace
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import numpy as np

from subtile.base.errors import SubtileError
from subtile.cli import common, outputs, sizes
from subtile.contract.speed_constants import Calibration, Constants, constants_for
from subtile.index.reader import open_index
from subtile.runtime.timings import calibration_text, read_calibration
from subtile.tune.calibration.fit import errors, fit, held_out_errors
from subtile.tune.calibration.samples import Sample, read_samples

_PERCENTILES = 50, 90
_WORST_FIT = 1.0, 4.0  # errors at those: off by a factor of 2 and of 5. Real timings give about 0.07 and 0.25


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", type=Path, metavar="TIMINGS", help="from `subtile bench -o`, or a table of times")
    common.add_folders(parser)
    add("--lib", type=Path, metavar="DIR", help="the library that was timed (default: out/lib)")
    add("--afresh", action="store_true", help="start from first guesses, not from our fit")
    outputs.add_output(parser, "the file to write (default: print)")


def run(arguments: Namespace) -> None:
    output = arguments.output
    earlier = _earlier(output)
    samples = [sample for path in arguments.files for sample in _read(path, arguments)]
    if not samples:
        raise SubtileError("there are no timings to fit")
    defaults = {target: constants_for(target) for target in sorted({sample.target for sample in samples})}
    start = dict.fromkeys(defaults, Constants()) if arguments.afresh else defaults
    fitted = fit(samples, start)
    _refuse_a_bad_fit(samples, fitted)
    stages = {
        "our defaults": errors(samples, defaults),
        "fitted": errors(samples, fitted),
        "fitted, on unseen M and K": held_out_errors(samples, start),
    }
    with redirect_stdout(sys.stdout if output else sys.stderr):
        rows = [
            (name, *(f"{error:.1%}" for error in np.percentile(found, _PERCENTILES)))
            for name, found in stages.items()
            if found is not None
        ]
        heading = f"error on {common.count(len(samples), 'timing')}"
        common.print_table([(heading, "median", "90th percentile"), *rows])
    outputs.deliver(output, calibration_text({**earlier, **fitted}))
    if output:
        print(f"wrote {output}, for {' and '.join(fitted)}")


def _earlier(path: Path | None) -> Calibration:
    """Read the output's constants, of which those for other targets are kept."""
    if not (path and outputs.holds_data(path)):
        return {}
    try:
        return read_calibration(path)
    except SubtileError:
        raise SubtileError(f"{path} exists and is not a calibration: remove it or name another") from None


def _read(path: Path, arguments: Namespace) -> list[Sample]:
    found = read_samples(path, partial(open_index, sizes.library_folder(arguments)))
    if found.unknown_columns:
        print(common.unknown_columns(path, found.unknown_columns), file=sys.stderr)
    for reason, rows in found.left_out.items():
        counted = common.count(len(rows), "row")
        print(f"warning: {path}: left out {counted} with {reason}, from {rows[0][:100]}", file=sys.stderr)
    return found.samples


def _refuse_a_bad_fit(samples: list[Sample], fitted: Calibration) -> None:
    for target in fitted:
        own = [sample for sample in samples if sample.target == target]
        found = errors(own, fitted)
        if ((spread := np.percentile(found, _PERCENTILES)) > _WORST_FIT).any():
            worst = own[found.argmax()]
            raise SubtileError(
                f"no constants fit the {target} timings: the error is {spread[0]:,.0%} at the median and "
                f"{spread[1]:,.0%} at the 90th percentile. Check their units and sizes, starting with "
                f"{worst.microseconds:g} microseconds for {'x'.join(map(str, worst.sizes[:3]))}"
            )
