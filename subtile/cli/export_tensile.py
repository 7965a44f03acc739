"""`subtile export-tensile`"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from subtile.base.errors import SubtileError
from subtile.cli import common
from subtile.cli.build import open_graph
from subtile.index.reader import open_index
from subtile.release.tensile.profiles import UPSTREAM
from subtile.release.tensile.upstream import write_for_upstream


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("kernels", nargs="*", metavar="NAME", help="only these; shell patterns work")
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="DIR", help="where the files go")
    common.add_verify(parser)


def run(arguments: Namespace) -> None:
    with open_graph(arguments) as graph:
        graph.run("verify")
        verified = [kernel.info.solution for kernel in graph.verification.kernels]
    chosen: dict[str, set[str]] = {}
    for solution in verified:
        if reason := UPSTREAM.obstacle(solution):
            print(f"left out {solution.target}/{solution.name}: {reason}")
        else:
            chosen.setdefault(solution.target, set()).add(solution.name)
    if not chosen:
        raise SubtileError("hipBLASLt can use none of these kernels")
    for target, names in sorted(chosen.items()):
        library = open_index(graph.session.options.out_folder / "lib", target)
        entries = sorted((entry for entry in library if entry.name in names), key=lambda entry: entry.name)
        write_for_upstream(library, entries, arguments.output, arguments.llvm)
        print(f"{target}: {common.count(len(entries), 'kernel')} in {arguments.output}")
