"""What `subtile select` and `subtile bench` share: a built library, and problem sizes."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from subtile.base.errors import SubtileError
from subtile.build.options import parse_mnk
from subtile.cli import common
from subtile.contract.kernel import MOST_COMPUTE_UNITS
from subtile.contract.keys import Shape
from subtile.contract.speed_constants import Calibration
from subtile.runtime.timings import read_calibration


def add_library(parser: ArgumentParser) -> None:
    common.add_folders(parser)
    parser.add_argument("--lib", type=Path, metavar="DIR", help="an installed library, in place of out/lib")
    parser.add_argument("--batch", type=positive, default=1, metavar="N", help="matrices in a batch")


def add_compute_units(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--compute-units",
        type=_compute_units,
        metavar="N",
        help="of a partitioned or smaller GPU (default: all)",
    )


def add_calibration(parser: ArgumentParser) -> None:
    parser.add_argument("--calibration", type=Path, metavar="FILE", help="from `subtile calibrate`")


def calibration(arguments: Namespace) -> Calibration | None:
    return read_calibration(arguments.calibration) if arguments.calibration else None


def library_folder(arguments: Namespace) -> Path:
    folder: Path = arguments.lib or common.options_from(arguments).out_folder / "lib"
    return folder


def size(text: str) -> Shape:
    try:
        return parse_mnk(text)
    except SubtileError as error:
        raise ArgumentTypeError(str(error)) from error


def positive(text: str) -> int:
    if not re.fullmatch(r"\d{1,18}", text) or not int(text):
        raise ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _compute_units(text: str) -> int:
    if positive(text) > MOST_COMPUTE_UNITS:
        raise ArgumentTypeError(f"{text} is over the limit of {MOST_COMPUTE_UNITS}")
    return int(text)
