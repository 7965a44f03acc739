"""What a problem type needs of a solution's keys."""

from collections.abc import Callable, Container
from typing import Any, NamedTuple

from subtile.contract.epilogue import EPILOGUE_KEYS
from subtile.contract.keys import spell
from subtile.contract.problem_type import PROBLEM_KEYS, ProblemType


class Need(NamedTuple):
    """One spec key's part in whether a solution serves a problem type."""

    key: str
    wanted: object
    accepts: Callable[[Any], bool]

    @property
    def description(self) -> str:
        return f"{self.key}: {spell(self.wanted)}"


def needs(kind: ProblemType) -> list[Need]:
    """List the needs in the order in which a refusal explains them. A key with no rule must match exactly."""
    layouts = [
        x + y
        for x in ("TN" if kind.tiled_a else kind.layout[0])
        for y in ("NT" if kind.tiled_b else kind.layout[1])
    ]
    looser: dict[str, Container[object] | None] = {
        "layout": layouts,
        "large_groups": [False, kind.large_groups],
        **{key: kind.epilogue.served_by(key) for key in EPILOGUE_KEYS},
    }
    exact = {key: [kind.key(key)] for key in PROBLEM_KEYS if key not in looser}
    rules = (*exact.items(), *looser.items())
    return [Need(key, kind.key(key), values.__contains__) for key, values in rules if values is not None]
