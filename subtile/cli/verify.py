import json
from argparse import ArgumentParser, Namespace

from subtile.build.goals import Build
from subtile.build.verification import VerificationFailed
from subtile.cli import common
from subtile.cli.build import open_graph
from subtile.cli.sizes import positive


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("kernels", nargs="*", metavar="NAME", help="only these; shell patterns work")
    parser.add_argument("--problem", metavar="NAME", help="only this problem, as a failure names it")
    parser.add_argument("--sample", type=positive, metavar="N", help="only so many, the same on every run")
    parser.add_argument(
        "--size", action="append", dest="verify_sizes", metavar="MxNxK", help="also a problem of this size"
    )
    parser.add_argument("--seed", dest="verify_seed", metavar="N", help="draw other values for every problem")
    common.add_verify(parser)
    common.add_watch(parser)
    common.add_json(parser)


def run(arguments: Namespace) -> None:
    with open_graph(arguments) as graph:
        try:
            graph.run("verify")
        except VerificationFailed:
            _summarize(graph, arguments.json)
            raise
        _summarize(graph, arguments.json)


def _summarize(graph: Build, as_json: bool) -> None:
    verification = graph.verification
    kernels, verified, failed = map(len, (verification.kernels, verification.checked, verification.failed))
    waived = {x.label: x.info.solution.own.waive for x in verification.kernels if x.info.solution.own.waive}
    if as_json:
        counts = {"kernels": kernels, "verified": verified, "failed": failed}
        print(json.dumps(graph.totals() | counts | ({"waived": waived} if waived else {})))
    else:
        for label, rules in waived.items():
            print(f"{label}: waived {', '.join(rules)}")
        print(f"{common.count(kernels, 'kernel')}: {verified:,} checked in this run, {failed:,} failed")
