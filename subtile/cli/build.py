import json
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from subtile.build.goals import Build
from subtile.build.session import Session
from subtile.build.workers import free_memory_rarely
from subtile.cli import common


def configure(parser: ArgumentParser) -> None:
    common.add_build(parser)
    common.add_watch(parser)
    common.add_json(parser)


@contextmanager
def open_graph(arguments: Namespace) -> Iterator[Build]:
    free_memory_rarely()
    with Session(common.options_from(arguments)) as session:
        yield Build(session)


def run(arguments: Namespace) -> None:
    with open_graph(arguments) as graph:
        graph.run("build")
    totals = graph.totals()
    if arguments.json:
        print(json.dumps(totals))
        return
    kernels = common.count(totals["kernels"], "kernel")
    print(f"{kernels} in {graph.session.options.out_folder}, {totals['built']:,} built")
    if dropped := totals["dropped"]:
        print(f"dropped {common.count(dropped, 'combination')}; `subtile list --dropped` says why")
