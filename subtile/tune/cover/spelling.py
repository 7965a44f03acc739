"""A set of solutions as a spec of few lines, each a sweep."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from math import prod
from typing import Any

from subtile.contract.keys import spell
from subtile.contract.problem_type import STATED_KEYS
from subtile.contract.solution import DEFAULTS, Solution
from subtile.target import TARGETS
from subtile.tune.tuned_spec import needed_keys

Row = dict[str, tuple[Any, ...]]  # the values of each key

_ONLY_ON = "only_on"
_MERGED = (_ONLY_ON, *reversed(STATED_KEYS), "stream_k", "tile")


def spec_body(entries: Sequence[Sequence[Sequence[Solution]]]) -> str:
    """Spell each entry of a grid as a paragraph, in which each kind of GPU has its own lines."""
    used = {key for entry in entries for own in entry for each in own for key in needed_keys(each)}
    stated = [key for key in STATED_KEYS if key in used - {"a", "b", "d"}]
    paragraphs = [
        [row for own in entry for row in _merged([_row(x, stated) for x in own])] for entry in entries
    ]
    rows = [row for paragraph in paragraphs for row in paragraph]
    targets = tuple(name for name in TARGETS if any(name in row[_ONLY_ON] for row in rows))
    usual = {key: Counter(row[key] for row in rows).most_common(1)[0][0] for key in stated}
    anchors: dict[str, tuple[str, ...]] = {}
    texts = ["".join(_line(row, usual, anchors) for row in paragraph) for paragraph in paragraphs]
    defaults = _keys({key: values for key, values in usual.items() if values != (DEFAULTS.get(key),)})
    return f"targets: {_values(targets)}\ndefaults: {{{defaults}}}\nsolutions:\n" + "\n".join(texts)


def _row(solution: Solution, stated: list[str]) -> Row:
    keys = needed_keys(solution) | {key: solution.key(key) for key in stated} | {_ONLY_ON: solution.target}
    return {key: (value,) for key, value in keys.items()}


def _merged(rows: list[Row]) -> list[Row]:
    """Join the rows that differ in one key alone, for one key after another. Smaller tiles come first."""
    rows = sorted(rows, key=lambda row: prod(map(int, row["tile"][0].split("x")[:2])))
    for key in _MERGED:
        alike = defaultdict(list)
        for row in rows:
            others = frozenset(item for item in row.items() if item[0] != key)
            alike[others, key in row or key in DEFAULTS].append(row)
        rows = [same[0] | {key: _joined(same, key)} if same[1:] else same[0] for same in alike.values()]
    return rows


def _joined(rows: list[Row], key: str) -> tuple[Any, ...]:
    values = dict.fromkeys(value for row in rows for value in row.get(key) or (DEFAULTS[key],))
    return tuple(name for name in TARGETS if name in values) if key == _ONLY_ON else tuple(values)


def _line(row: Row, usual: Row, anchors: dict[str, tuple[str, ...]]) -> str:
    """Spell a row. The first list of some targets gets an anchor, which later rows refer to."""
    targets = row[_ONLY_ON]
    where = _values(targets)
    if targets[1:]:
        first = TARGETS[targets[0]]
        is_whole = set(targets) >= {name for name, each in TARGETS.items() if each.arch is first.arch}
        name = first.arch.name.lower().replace(".", "_") if is_whole else f"like_{first.name}"
        if name not in anchors:
            where, anchors[name] = f"&{name} {where}", targets
        elif anchors[name] == targets:
            where = f"*{name}"
    own = {
        key: row[key] for key in (*STATED_KEYS, *row) if key != _ONLY_ON and row.get(key) != usual.get(key)
    }
    return f"  - {{{_ONLY_ON}: {where}, {_keys(own)}}}\n"


def _keys(row: Row) -> str:
    return ", ".join(f"{key}: {_values(values)}" for key, values in row.items())


def _values(values: tuple[Any, ...]) -> str:
    return spell(values[0]) if len(values) == 1 else f"[{', '.join(map(spell, values))}]"
