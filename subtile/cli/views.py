"""What `subtile geometry` and `subtile asm` share."""

from argparse import ArgumentParser, Namespace

from subtile.cli import common
from subtile.cli.build import open_graph


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("kernels", nargs="*", metavar="NAME", help="only these; shell patterns work")
    common.add_build(parser)


def write(arguments: Namespace, folder: str) -> None:
    with open_graph(arguments) as graph:
        graph.run(folder)
    view, out = graph.views[folder], graph.session.options.out_folder
    print(f"{common.count(len(view.kernels), 'file')} in {out / folder}, {len(view.written):,} written")
