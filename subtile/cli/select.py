"""`subtile select`"""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from subtile.base.errors import Unsupported
from subtile.cli import common, sizes
from subtile.contract.keys import Shape, spell
from subtile.contract.problem_type import STATED_KEYS, ProblemType
from subtile.contract.solution import DEFAULTS
from subtile.index import Index
from subtile.index.reader import open_index, targets_in
from subtile.runtime.problem import CHOICES, Problem, named_type
from subtile.runtime.selection import Basis, Ranked, Selector
from subtile.runtime.timings import read_timings

_SHOWN = 5
_EXAMINED = 200  # of the best, for the limits that the problem breaks
_HELP = {
    "a": "type of A (default: bf16, or else the library's first)",
    "b": "type of B (default: that of A)",
    "d": "type of C and D (default: as gemm would choose)",
    "layout": "default: TN, or else the library's first",
    "bias": "type of the bias",
    "activation": None,
    "scale": "f32 input scales",
}
_BECAUSE = {
    Basis.MEASURED: "the fastest measured",
    Basis.PREFERRED: "its prefer_for names this size",
    Basis.MODELLED: "the lowest modelled time",
}


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("sizes", nargs="+", type=sizes.size, metavar="MxNxK")
    sizes.add_library(parser)
    parser.add_argument("--target", type=str.lower, metavar="GPU", help="default: each in the library")
    for key, text in _HELP.items():
        case = str.upper if key == "layout" else str.lower
        metavar = "TYPE" if key in ("a", "b", "d") else None
        parser.add_argument(f"--{key}", type=case, choices=CHOICES[key], metavar=metavar, help=text)
    sizes.add_compute_units(parser)
    parser.add_argument("--tiled-a", action="store_true", help="A is pre-tiled")
    parser.add_argument("--tiled-b", action="store_true", help="B is pre-tiled")
    parser.add_argument("--timings", type=Path, metavar="FILE", help="overrides from `subtile bench`")
    sizes.add_calibration(parser)
    parser.add_argument("--all", action="store_true", help="list every solution, ranked or ruled out")
    common.add_json(parser)


def run(arguments: Namespace) -> None:
    folder = sizes.library_folder(arguments)
    timings = read_timings(arguments.timings) if arguments.timings else []
    targets = [arguments.target] if arguments.target or not targets_in(folder) else targets_in(folder)
    settings = timings, arguments.compute_units, sizes.calibration(arguments)
    selectors = [Selector(open_index(folder, target), *settings) for target in targets]
    answers = {
        size: [_answer(selector, size, arguments) for selector in selectors] for size in arguments.sizes
    }
    flat = [answer for group in answers.values() for answer in group]
    if arguments.json:
        print(json.dumps(flat))
    else:
        for number, answer in enumerate(flat):
            print(end="\n" * bool(number))
            _print(answer, arguments.all)
    if unserved := [size for size, group in answers.items() if not any(one["selected"] for one in group)]:
        raise Unsupported(f"no solution for {', '.join(map(spell, unserved))}")


def _kind(index: Index, arguments: Namespace) -> ProblemType:
    """Make the problem type, filling its gaps from the library's most ordinary one that fits."""
    given = {key: getattr(arguments, key) for key in ("a", "b", "d", "layout") if getattr(arguments, key)}
    nearest = min(
        (table.type for table in index.tables),
        key=lambda known: (
            [known[key] != value for key, value in given.items()],
            [known["a"] != known["b"], known["a"] != "bf16", known["layout"] != "TN"],
        ),
        default={"a": "bf16", "b": "bf16", "layout": "TN"},
    )
    a = arguments.a or nearest["a"]
    b = arguments.b or (nearest["b"] if a == nearest["a"] else a)
    keys = {key: getattr(arguments, key) for key in ("bias", "activation", "scale", "tiled_a", "tiled_b")}
    return named_type(a, b, arguments.d, arguments.layout or nearest["layout"], **keys)


def _answer(selector: Selector, size: Shape, arguments: Namespace) -> dict[str, Any]:
    asked = Problem.dense(_kind(selector.index, arguments), *size, arguments.batch)
    problem, outcome = selector.choose_output(asked)
    if arguments.all or arguments.json:
        ranking, others = selector.explain(problem)
        rest: dict[str, Any] = {"ruled_out": others}
    else:
        ranking, more, reasons = selector.summarize(problem, _EXAMINED)
        rest = {"more": more + len(ranking[_SHOWN:]), "reasons": reasons}
    return {
        "target": selector.index.target,
        "compute_units": selector.compute_units,
        "size": size,
        "batch": problem.batch,
        "problem": {key: problem.kind.key(key) for key in STATED_KEYS},
        "selected": outcome.entry.name if isinstance(outcome, Ranked) else None,
        "reason": _BECAUSE[outcome.basis] if isinstance(outcome, Ranked) else outcome.message,
        "ranking": [
            {"name": entry.name, "basis": basis.name.lower(), "microseconds": round(time, 2)}
            for basis, time, entry, _ in ranking
        ],
        **rest,
    }


def _print(answer: dict[str, Any], everything: bool) -> None:
    keys = {key: value for key, value in answer["problem"].items() if value != DEFAULTS.get(key)}
    described = ", ".join(f"{key}: {value}" for key, value in keys.items())
    print(f"{answer['target']} {spell(answer['size'])}, batch: {answer['batch']}, {described}")
    print(f"{answer['selected'] or 'unsupported'}: {answer['reason']}")

    ranking = answer["ranking"]
    times = {"measured": "us measured", "preferred": "us modelled, preferred", "modelled": "us modelled"}
    common.print_table(
        [
            ["", place, row["name"], f"{row['microseconds']:10.1f} {times[row['basis']]}"]
            for place, row in enumerate(ranking if everything else ranking[:_SHOWN], 1)
        ]
    )
    if answer.get("more"):
        print(f"  and {answer['more']:,} more; --all lists them")

    rows = (
        answer["ruled_out"].items() if everything else [row[::-1] for row in answer["reasons"].most_common()]
    )
    if rows:
        print("ruled out:")
        common.print_table([["", *row] for row in rows])
