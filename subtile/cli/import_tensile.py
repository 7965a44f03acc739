import sys
from argparse import ArgumentParser, Namespace
from collections import Counter
from pathlib import Path

from subtile.base.errors import SubtileError
from subtile.cli import common
from subtile.importer import Conversion, Inexpressible, import_file, spec_paths


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="+", type=Path, metavar="FILE", help="logic YAML, as a list or mapping"
    )
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="DIR", help="where the specs go")


def run(arguments: Namespace) -> None:
    destinations = spec_paths(arguments.files, arguments.output)
    conversions: list[Conversion] = []
    refused: Counter[str] = Counter()
    for source, destination in destinations.items():
        try:
            conversion = import_file(source, destination)
        except SubtileError as error:
            print(f"{source}: {error}", file=sys.stderr)
            if isinstance(error, Inexpressible):
                refused[error.reasons[0]] += error.solutions
            continue
        conversions.append(conversion._replace(spec=""))
        print(f"{source} -> {destination}: {_tally([conversion], conversion.lost)}")
        for line in conversion.report:
            print(f"  {line}")
    if len(destinations) > 1:
        _print_totals(conversions, refused)
    if missing := len(destinations) - len(conversions):
        raise SubtileError(f"{missing} of {common.count(len(destinations), 'file')} not imported")


def _print_totals(conversions: list[Conversion], refused: Counter[str]) -> None:
    lost = sum((conversion.lost for conversion in conversions), refused)
    changes = sum((conversion.changes for conversion in conversions), Counter[str]())
    print(f"\nin all: {_tally(conversions, lost)}")
    for label, reasons in (("approximated in", changes), ("left out", lost)):
        for reason, count in reasons.most_common():
            print(f"  {label} {count:,}: {reason}")


def _tally(conversions: list[Conversion], lost: Counter[str]) -> str:
    exact = sum(conversion.exact for conversion in conversions)
    approximated = sum(conversion.approximated for conversion in conversions)
    total = common.count(exact + approximated + lost.total(), "solution")
    return f"{total}, {exact:,} kept, {approximated:,} approximated, {lost.total():,} left out"
