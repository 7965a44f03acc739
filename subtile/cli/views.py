"""`subtile geometry`, `subtile asm` and `subtile report`, which write files for people to read."""

from argparse import ArgumentParser, Namespace

from subtile.cli import common
from subtile.cli.build import open_graph


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("kernels", nargs="*", metavar="NAME", help="only these; shell patterns work")
    common.add_build(parser)


def run(arguments: Namespace) -> None:
    with open_graph(arguments) as graph:
        graph.run(arguments.command)
    for folder, view in graph.views.items():
        files, out = common.count(len(view.kernels), "file"), graph.session.options.out_folder
        print(f"{files} in {out / folder}, {len(view.written):,} written")
    for note in graph.notes:
        print(note)
