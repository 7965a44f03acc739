from argparse import ArgumentParser, Namespace

from subtile.cli import common
from subtile.cli.build import open_graph


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("kernels", nargs="*", metavar="NAME", help="only these; shell patterns work")
    common.add_build(parser)


def run(arguments: Namespace) -> None:
    with open_graph(arguments) as graph:
        graph.run("report")
    print(*graph.notes, sep="\n")
