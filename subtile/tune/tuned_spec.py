"""The spec that `subtile tune` writes, and what it keeps of one that it wrote before."""

import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from textwrap import indent
from types import MappingProxyType
from typing import Any, NamedTuple

import yaml

from subtile.base.errors import SubtileError
from subtile.base.user_files import read_text_at_most
from subtile.contract.keys import Shape, spell
from subtile.contract.operations.own import Own
from subtile.contract.solution import DEFAULTS, Solution
from subtile.spec import load_spec
from subtile.spec.document import LIMITS
from subtile.tune.search import CandidateSet, Winner, family_of

_SIGNATURE = "# Written by `subtile tune`"
_SIGNATURE_OF_USE = "# Written by `Library.write_spec`: the kernels that served, with their sizes."
_CHECKSUM = "# Checksum: "  # tells a file that was edited, which is then only amended
_EDITED = "none, since it was edited by hand"
_SCHEMA = "spec.schema.json"
SIGNATURE_OF_COVER = "# Written by `subtile cover`"
_OUR_COMMENTS = (_SIGNATURE, _SIGNATURE_OF_USE, SIGNATURE_OF_COVER, _CHECKSUM, "# yaml-language-server:")
_COMMENT = re.compile(r"""^(?:[^'"#\n]|'[^'\n]*'|"[^"\n]*"|(?<=\S)#)*+(#.*)""", re.MULTILINE)
_PER_ENTRY = ("only_on", "tile", "waves", "prefer_for")  # never moved to `defaults`

Preferences = Mapping[tuple[Solution, int], set[Shape]]  # by solution and compute units, or 0 for any


class EarlierSpec(NamedTuple):
    preferences: Preferences = MappingProxyType({})
    comments: Sequence[str] = ()  # the user's
    is_edited: bool = False

    @classmethod
    def read(cls, path: Path, amend: bool) -> "EarlierSpec":
        """Read what `--amend` keeps. A file that holds work which would be lost is refused."""
        text = read_text_at_most(path, LIMITS.mebibytes)
        if _SIGNATURE not in text:
            raise SubtileError(
                f"{path} exists and was not written by `subtile tune`: remove it or name another"
            )
        loaded = load_spec(text.encode(), str(path))
        preferences: dict[tuple[Solution, int], set[Shape]] = defaultdict(set)
        for solution in loaded.solutions:
            preferences[solution, 0] = set()
            for size in loaded.prefer_for.get(solution, ()):
                preferences[solution, sum(size[3:])].add(size[:3])
        comments = [each for each in _COMMENT.findall(text) if not each.startswith(_OUR_COMMENTS)]
        if stated := re.search(f"^{_CHECKSUM}(.*)", text, re.MULTILINE):
            is_edited = stated[1].strip() != _checksum(text)
        else:  # release 0.1 wrote no checksum
            is_edited = not preferences or bool(comments)
            is_edited = is_edited or yaml.safe_load(text) != yaml.safe_load(_body(preferences))
        if is_edited and not amend:
            raise SubtileError(f"{path} was edited by hand: add --amend to keep its solutions, or remove it")
        if amend and loaded.dropped:
            raise SubtileError(f"{path} has {loaded.dropped[0].name}, which cannot run: mend or remove that")
        return cls(preferences, comments, is_edited) if amend else cls()


def spec_text(
    winners: Iterable[Winner],
    method: str,
    earlier: EarlierSpec,
    sets: Iterable[CandidateSet] = (),
    folder: Path | None = None,
) -> str:
    """Spell the winners beside the earlier solutions, which lose only the sizes that `sets` tuned anew."""
    retuned: dict[object, set[Shape]] = defaultdict(set)
    for each in sets:
        for family in each.families:
            retuned[family, each.compute_units or 0] |= {size[:3] for size in each.sizes}
    preferences: dict[tuple[Solution, int], set[Shape]] = defaultdict(set)
    for (solution, units), sizes in earlier.preferences.items():
        preferences[solution, units] = sizes - retuned[family_of(solution), units]
    for winner in winners:
        preferences[_undeclared(winner.info.solution), winner.compute_units or 0].add(winner.size[:3])
    body = "".join(f"{comment}\n" for comment in earlier.comments) + _body(preferences)
    return signed(
        f"{_SIGNATURE}: the fastest candidate for each size, {method}.", body, folder, earlier.is_edited
    )


def signed(heading: str, body: str, folder: Path | None = None, is_edited: bool = False) -> str:
    """Put a heading and a checksum above a spec, and the schema's name if its folder has that."""
    if folder and (folder / _SCHEMA).is_file():
        heading += f"\n# yaml-language-server: $schema={_SCHEMA}"
    return f"{heading}\n{_CHECKSUM}{_EDITED if is_edited else _checksum(body)}\n{body}"


def used_spec_text(preferences: Preferences) -> str:
    body = _body({(_undeclared(solution), units): x for (solution, units), x in preferences.items()})
    return signed(_SIGNATURE_OF_USE, body)


def check_is_unedited(path: Path, signature: str = _SIGNATURE_OF_USE, writer: str = "`write_spec`") -> None:
    """Refuse a file that holds anything but what `signed` gave, for a heading that starts like this."""
    text = read_text_at_most(path, LIMITS.mebibytes)
    sums = [line.rstrip() for line in text.splitlines() if line.startswith(_CHECKSUM)]
    if text.strip() and (signature not in text or sums != [_CHECKSUM + _checksum(text)]):
        why = "was edited by hand" if signature in text else f"was not written by {writer}"
        raise SubtileError(f"{path} exists and {why}: remove it or name another")


def _undeclared(solution: Solution) -> Solution:
    """Drop the keys that the file of the solution's operation gives."""
    return solution.with_keys(**{key: DEFAULTS[key] for key in Own.keys})


def _checksum(text: str) -> str:
    """Sum up all but our own comments, blank lines and the ends of lines."""
    lines = (line.rstrip() for line in text.splitlines() if not line.startswith(_OUR_COMMENTS))
    return f"{zlib.crc32(chr(10).join(filter(None, lines)).encode()):08x}"


def _body(preferences: Preferences) -> str:
    winning = {key: sizes for key, sizes in preferences.items() if sizes}
    idle = {solution for solution, _ in preferences} - {solution for solution, _ in winning}
    sizes = winning | {(solution, 0): set[Shape]() for solution in idle}
    targets = sorted({solution.target for solution, _ in sizes})
    entries = [
        ({"only_on": [solution.target]} if len(targets) > 1 else {})
        | needed_keys(solution)
        | ({"compute_units": units} if units else {})
        | ({"prefer_for": list(map(spell, own))} if (own := sorted(sizes[solution, units])) else {})
        for solution, units in sorted(sizes, key=lambda x: (x[0].target, x[0].tuning.tile, x[0].name, x[1]))
    ]
    defaults = {
        key: value
        for key, value in entries[0].items()
        if key not in _PER_ENTRY and all(other.get(key) == value for other in entries)
    }
    solutions = [{key: value for key, value in entry.items() if key not in defaults} for entry in entries]
    return f"{_yaml({'targets': targets, 'defaults': defaults})}solutions:\n{indent(_yaml(solutions), '  ')}"


def _yaml(value: object) -> str:
    return yaml.safe_dump(value, sort_keys=False, default_flow_style=None, width=90)


def needed_keys(solution: Solution) -> dict[str, Any]:
    """List the keys that a spec needs to give this solution."""
    implied = DEFAULTS | {"target": solution.target, "b": solution.problem.a}
    keys = {key: value for key, value in solution.spec_keys.items() if (key, value) not in implied.items()}
    if solution.fragments:
        keys["fragments"] = dict(solution.fragments)
    keys |= solution.own.collections
    return {key: spell(value) if isinstance(value, tuple) else value for key, value in keys.items()}
