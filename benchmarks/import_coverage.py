"""Runs the importer over every Tensile logic file under a folder, and reports what is carried over.

    python benchmarks/import_coverage.py FOLDER [--reasons TARGET] [--only-ours] [--least SHARE] [--jobs N]

Nothing is written or built. Files for targets that subtile lacks are read all the same: their types, layout,
solutions and size table. The exit status is 1 if anything could not be read, or if a file's types or layout
differ from those in its name, which the importer never looks at. It is also 1 if less than `--least` of our
targets' solutions are carried over. The default is for hipBLASLt 0.12.1's logic, whose baseline is 99.5%.
"""

import argparse
import re
import sys
import time
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from subtile.base.errors import SubtileError
from subtile.importer import Inexpressible
from subtile.importer.convert import convert_logic, read_rows
from subtile.importer.dialects import read_types
from subtile.importer.fit import read_shaping
from subtile.importer.logic import read_logic
from subtile.importer.problem import read_layout
from subtile.spec import load_spec
from subtile.target import TARGETS

LETTERS = {
    **{"S": "f32", "D": "f64", "C": "complex f32", "Z": "complex f64", "H": "f16", "B": "bf16"},
    **{
        "4xi8": "i8x4",
        "I8": "i8",
        "I": "i32",
        "F8": "fp8",
        "B8": "bf8",
        "F6": "fp6",
        "B6": "bf6",
        "F4": "fp4",
    },
}
FNUZ_TARGETS = ("gfx940", "gfx941", "gfx942")
# Tensile's names: C's, A's and B's indices; the stored types, if the kernel converts; the multiplied type or
# pair; D's and alpha's types, unless the name goes straight on to its flags.
ONE = r"(?:[FB]8N?|[FB]6|F4|I8|4xi8|[SDCZHBI])"
NAME = re.compile(
    rf"Cijk?_A(?P<a>[ikl]+)C?_B(?P<b>[jkl]+)C?_(?:(?P<stored>{ONE}{ONE})_(?={ONE}{{3,4}}_))?"
    rf"(?P<multiplied>(?:F8B8|B8F8)N?|{ONE})"
    rf"(?:(?P<d>{ONE})(?P<compute>[SI])(?=_|$)|(?=B?H?I*c?(?:_|$)))"
)


@dataclass
class Outcome:
    target: str = "unread"
    counts: Counter = field(default_factory=Counter)
    left_out: Counter = field(default_factory=Counter)
    approximated: Counter = field(default_factory=Counter)
    faults: list = field(default_factory=list)


def named_types(letters, target):
    names = [LETTERS[letter.removesuffix("N")] for letter in re.findall(ONE, letters)]
    suffix = "_fnuz" if target in FNUZ_TARGETS else ""
    return [name + suffix if name in ("fp8", "bf8") else name for name in names]


def named_problem(stem, target):
    """What a file's name says of its problem: nothing, unless the name is one of Tensile's."""
    if not (match := NAME.search(stem)):
        return {}
    multiplied = named_types(match["multiplied"], target)
    said = {
        "layout": "NT"[match["a"][0] != "i"] + "NT"[match["b"][0] == "j"],
        "multiplied": (multiplied[0], multiplied[-1]),
    }
    said["stored"] = tuple(named_types(match["stored"], target)) if match["stored"] else said["multiplied"]
    if re.search(r"_MX(_|$)", stem):
        said["multiplied"] = ("xf32", "xf32")
    if match["d"]:
        said |= {key: named_types(match[key], target)[0] for key in ("d", "compute")}
    elif multiplied[0] in ("f32", "f64", "f16", "complex f32", "complex f64"):
        said |= {"d": multiplied[0]}
    return said


def differences(said, found):
    return [
        f"{key} is {value}, but the name says {said[key]}"
        for key, value in found.items()
        if said.get(key, value) != value
    ]


def examine(path):
    outcome, start = Outcome(counts=Counter(files=1)), time.process_time()
    try:
        logic = read_logic(path.read_bytes())
        outcome.target = logic.target
        outcome.counts["solutions"] = len(logic.solutions)
        said = named_problem(path.stem, logic.target)
        outcome.counts["named"] = int(bool(said))
        found = read_types(logic)._asdict()
        if layout := read_layout(logic.problem_type):  # a convolution has none, and is refused below
            found["layout"] = layout
        outcome.faults += differences(said, found)
        read_rows(logic)
        for position in range(len(logic.solutions)):
            read_shaping(logic.solution(position), wave_size=64)
        carry_over(logic, path.name, said, outcome)
    except Inexpressible as refusal:
        outcome.left_out["; ".join(refusal.reasons)] += refusal.solutions
    except SubtileError as error:
        outcome.faults.append(str(error))
    outcome.counts["seconds"] = time.process_time() - start
    return outcome


def carry_over(logic, name, said, outcome):
    conversion = convert_logic(logic, name)
    solutions = load_spec(conversion.spec.encode(), "imported.yaml").solutions
    for a, b, d, layout in {found.problem[:4] for found in solutions}:
        stored = tuple(re.sub("^mx|^x", "", name) for name in (a, b))
        outcome.faults += differences(said, {"stored": stored, "d": d, "layout": layout})
    outcome.counts.update(imported=1, kept=conversion.exact, approximated=conversion.approximated)
    outcome.left_out, outcome.approximated = conversion.lost, conversion.changes


def names_our_target(path):
    with path.open("rb") as file:
        return not TARGETS.keys().isdisjoint(re.findall(r"gfx\w+", file.read(300).decode(errors="replace")))


def print_shares(by_target):
    print("| Target | Files | Imported | Solutions | Kept | Approximated | Carried over |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for target, outcomes in sorted(by_target.items()):
        counts = sum((outcome.counts for outcome in outcomes), Counter())
        cells = [f"{counts[key]:,}" for key in ("files", "imported", "solutions", "kept", "approximated")]
        share = (counts["kept"] + counts["approximated"]) / max(1, counts["solutions"])
        print(f"| {target} | {' | '.join(cells)} | {share:.1%} |")


def print_reasons(target, outcomes):
    print(f"\n{target}:")
    for label, key in (("left out", "left_out"), ("approximated in", "approximated")):
        for reason, count in sum((getattr(outcome, key) for outcome in outcomes), Counter()).most_common():
            print(f"  {label} {count:,}: {reason}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--reasons", action="append", default=[], metavar="TARGET", help="list what it loses")
    parser.add_argument(
        "--only-ours", action="store_true", help="skip the files of targets that subtile lacks"
    )
    parser.add_argument("--least", type=float, default=0.99, metavar="SHARE", help="(default: 0.99)")
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    paths = sorted(arguments.folder.rglob("*.yaml"))
    if arguments.only_ours:
        paths = list(filter(names_our_target, paths))
    if not paths:
        parser.error(f"there is no .yaml file under {arguments.folder}")
    by_target, totals = defaultdict(list), Counter()
    with ProcessPoolExecutor(arguments.jobs) as pool:
        for path, outcome in zip(paths, pool.map(examine, paths), strict=True):
            by_target[outcome.target].append(outcome)
            totals.update(outcome.counts, faulty=bool(outcome.faults))
            for fault in outcome.faults:
                print(f"{path}: {fault}", file=sys.stderr)
    print_shares(by_target)
    for target in arguments.reasons:
        print_reasons(target, by_target[target])
    megabytes = sum(path.stat().st_size for path in paths) / 1e6
    print(f"\n{len(paths):,} files, {megabytes:,.0f} MB, {totals['seconds']:.0f} CPU-seconds")
    print(
        f"{totals['named']:,} checked against their names; {totals['faulty']:,} differ or could not be read"
    )
    ours = sum((each.counts for target in TARGETS for each in by_target[target]), Counter())
    share = (ours["kept"] + ours["approximated"]) / max(1, ours["solutions"])
    print(f"{share:.1%} of our targets' solutions are carried over, against at least {arguments.least:.1%}")
    return int(bool(totals["faulty"]) or share < arguments.least)


if __name__ == "__main__":
    sys.exit(main())
