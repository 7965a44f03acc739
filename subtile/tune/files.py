"""Sizes in, and a spec of winners out."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from textwrap import indent
from typing import Any

import yaml

from subtile.base.errors import SubtileError
from subtile.base.user_files import read_text_at_most
from subtile.contract.kernel import SIZE_LIMIT
from subtile.contract.keys import Shape, spell
from subtile.contract.solution import DEFAULTS, Solution
from subtile.spec.values import BadValue, Dimensions
from subtile.tune.search import Winner

SIGNATURE = "# Written by `subtile tune`"
SCHEMA = "spec.schema.json"
_SIZE = Dimensions("MxNxK", SIZE_LIMIT - 1)
_PER_ENTRY = ("only_on", "tile", "waves", "prefer_for")  # never moved to `defaults`


def parse_size(text: str, place: str = "") -> Shape:
    try:
        m, n, k = _SIZE.parse(text)
    except BadValue as error:
        hint = f"; did you mean {error.nearest}?" if error.nearest else ""
        raise SubtileError(f"{place}bad size: {error.rule}{hint}") from None
    return m, n, k


def read_sizes(path: Path) -> list[Shape]:
    """One MxNxK to a line. Blank lines and `#` comments are skipped."""
    lines = read_text_at_most(path, 64).splitlines()
    texts = ((number, line.partition("#")[0].strip()) for number, line in enumerate(lines, 1))
    return [parse_size(text, f"{path}:{number}: ") for number, text in texts if text]


def check_replaceable(path: Path) -> None:
    if not path.parent.is_dir():
        raise SubtileError(f"cannot write {path}: {path.parent} is not a folder")
    if path.exists() and not path.read_text(encoding="utf-8-sig", errors="replace").startswith(SIGNATURE):
        raise SubtileError(f"{path} exists and was not written by `subtile tune`: remove it or name another")


def spec_text(
    winners: Sequence[Winner],
    method: str,
    with_schema: bool = False,
    compute_units: int | None = None,
    held: Iterable[Solution] = (),
) -> str:
    """The solutions in `held` are written even if they win nothing."""
    sizes: dict[tuple[Solution, int], set[tuple[int, ...]]] = defaultdict(set)
    for winner in winners:
        sizes[winner.info.solution, winner.compute_units or compute_units or 0].add(winner.size[:3])
    sizes |= {(solution, 0): set() for solution in set(held) - {solution for solution, _ in sizes}}
    targets = sorted({solution.target for solution, _ in sizes})
    entries = [
        ({"only_on": [solution.target]} if len(targets) > 1 else {})
        | _keys(solution)
        | ({"compute_units": units} if units else {})
        | ({"prefer_for": list(map(spell, own))} if (own := sorted(sizes[solution, units])) else {})
        for solution, units in sorted(
            sizes, key=lambda key: (key[0].target, key[0].tuning.tile, key[0].name, key[1])
        )
    ]
    defaults = _shared(entries)
    solutions = [{key: value for key, value in entry.items() if key not in defaults} for entry in entries]
    heading = f"{SIGNATURE}: the fastest candidate for each size, {method}.\n"
    if with_schema:
        heading += f"# yaml-language-server: $schema={SCHEMA}\n"
    settings = _yaml({"targets": targets, "defaults": defaults})
    return f"{heading}{settings}solutions:\n{indent(_yaml(solutions), '  ')}"


def _yaml(value: object) -> str:
    return yaml.safe_dump(value, sort_keys=False, default_flow_style=None, width=90)


def _keys(solution: Solution) -> dict[str, Any]:
    """The keys that a spec needs to give this solution."""
    implied = DEFAULTS | {"target": solution.target, "b": solution.problem.a}
    keys = {key: value for key, value in solution.spec_keys.items() if (key, value) not in implied.items()}
    keys.pop("own_arguments", None)  # the operation's file gives them
    if solution.fragments:
        keys["fragments"] = dict(solution.fragments)
    return {key: spell(value) if isinstance(value, tuple) else value for key, value in keys.items()}


def _shared(entries: Iterable[dict[str, Any]]) -> dict[str, Any]:
    first, *others = entries
    return {
        key: value
        for key, value in first.items()
        if key not in _PER_ENTRY and all(other.get(key) == value for other in others)
    }
