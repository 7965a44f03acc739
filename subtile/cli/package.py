from argparse import ArgumentParser, Namespace

from subtile.cli import common
from subtile.cli.build import open_graph


def configure(parser: ArgumentParser) -> None:
    common.add_verify(parser)
    parser.add_argument("--package-version", metavar="VERSION", help="of the packages (default: subtile's)")


def run(arguments: Namespace) -> None:
    with open_graph(arguments) as graph:
        graph.run("package")
    print(*graph.notes, sep="\n")
