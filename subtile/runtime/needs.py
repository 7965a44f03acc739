"""What a kind of problem needs of a solution's keys."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from subtile.contract.solution import Solution
from subtile.runtime.problem import ProblemType

# Keys that change how a kernel computes, and never what. Any other key must be part of a `ProblemType`:
# one that is in neither list could mean anything, so a solution that sets it is refused.
TUNING_KEYS = frozenset({
    "target", "tile", "waves", "mfma", "read_a", "read_b", "local_read_a", "local_read_b", "subtile_count_a",
    "subtile_count_b", "subtile_stride_a", "subtile_stride_b", "lds_buffers", "source_swap", "split_k",
    "stream_k",
    "waves_k",
})  # fmt: skip
_HARMLESS_FRAGMENTS = ("prologue", "loop")


class Need(NamedTuple):
    """One spec key's part in whether a solution serves a kind of problem."""

    key: str
    wanted: object
    accepts: Callable[[Any], bool]

    @property
    def description(self) -> str:
        return f"{self.key}: {spelt(self.wanted)}"


def needs(kind: ProblemType) -> list[Need]:
    """In the order in which a refusal explains them."""

    def one_of(key: str, values: Sequence[object]) -> Need:
        return Need(key, getattr(kind, key), values.__contains__)

    layouts = [
        x + y
        for x in ("TN" if kind.tiled_a else kind.layout[0])
        for y in ("NT" if kind.tiled_b else kind.layout[1])
    ]
    found = [
        one_of(key, [getattr(kind, key)])
        for key in ("a", "b", "d", "tiled_a", "tiled_b", "plain_scales", "grouped")
    ]
    found += one_of("layout", layouts), one_of("large_groups", [False, kind.large_groups])
    epilogue = kind.epilogue
    for key, value in epilogue._asdict().items():
        if (values := epilogue.served_by(key)) is not None:
            found.append(Need(key, value, values.__contains__))
    understood = {*TUNING_KEYS, *ProblemType._fields, *epilogue._fields, "fragments"}
    defaults = Solution._field_defaults.items()
    return found + [
        Need(key, value, [value].__contains__) for key, value in defaults if key not in understood
    ]


def changes_result(fragments: Sequence[Sequence[str]]) -> bool:
    return any(point not in _HARMLESS_FRAGMENTS for point, _ in fragments)


def spelt(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
