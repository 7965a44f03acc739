from argparse import ArgumentParser, Namespace

from subtile.cli import common
from subtile.cli.package import run_goal


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("kernels", nargs="*", metavar="NAME", help="only these; shell patterns work")
    common.add_build(parser)


def run(arguments: Namespace) -> None:
    run_goal("report", arguments)
