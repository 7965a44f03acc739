"""Turning geometry's hint for a refused solution into a value that is known to be accepted."""

from typing import Any

from pydantic import ValidationError

from subtile.contract.solution import KEYS, Solution
from subtile.geometry import Infeasible, plan
from subtile.spec.model import SpecEntry

_MOST_HINTS = 24  # halving the largest tile to one that fits takes about 15


def nearest_valid(solution: Solution, why: Infeasible) -> str | None:
    """Follow the hints for a key until one works, as a hint that mends one rule may break the next."""
    key, hint = why.key, why.nearest
    for _ in range(_MOST_HINTS):
        if hint is None or key not in KEYS:
            break
        try:
            [value] = getattr(SpecEntry.model_validate({key: _as_yaml_gives(hint)}), key)
            plan(solution.with_keys(**{key: value}))
        except ValidationError:
            break
        except Infeasible as again:
            hint = again.nearest if again.key == key else None
        else:
            return hint
    return None


def _as_yaml_gives(text: str) -> Any:
    return int(text) if text.isdigit() else {"true": True, "false": False}.get(text, text)
