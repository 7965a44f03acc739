from argparse import ArgumentParser, Namespace

from subtile.build.graph import Graph
from subtile.build.session import Session
from subtile.cli import common


def configure(parser: ArgumentParser) -> None:
    common.add_verify(parser)
    parser.add_argument("--package-version", metavar="VERSION", help="of the packages (default: subtile's)")


def run(arguments: Namespace) -> None:
    run_goal("package", arguments)


def run_goal(goal: str, arguments: Namespace) -> None:
    with Session(common.options_from(arguments)) as session:
        graph = Graph(session)
        graph.run(goal)
    print(*graph.notes, sep="\n")
