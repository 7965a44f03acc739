import json
from argparse import ArgumentParser, Namespace

from subtile.build.graph import Graph
from subtile.build.session import Session
from subtile.cli import common


def configure(parser: ArgumentParser) -> None:
    common.add_build(parser)
    common.add_json(parser)


def run(arguments: Namespace) -> None:
    with Session(common.options_from(arguments)) as session:
        graph = Graph(session)
        graph.run("build")
    totals = graph.totals()
    if arguments.json:
        print(json.dumps(totals))
        return
    kernels = common.count(totals["kernels"], "kernel")
    print(f"{kernels} in {session.options.out_folder}, {totals['built']:,} built")
    if dropped := totals["dropped"]:
        print(f"dropped {common.count(dropped, 'combination')}; `subtile list --dropped` says why")
