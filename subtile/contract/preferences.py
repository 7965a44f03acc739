"""The sizes that a spec's `prefer_for` names, each for any GPU or for one number of compute units."""

from collections.abc import Iterable

from subtile.contract.keys import Shape

MOST_COMPUTE_UNITS = 4096

Preference = Shape | tuple[int, int, int, int]  # M, N, K, and then the compute units if the spec gives them


def sizes_preferred_on(compute_units: int, preferences: Iterable[Preference]) -> list[Shape]:
    return sorted({size[:3] for size in preferences if size[3:] in ((), (compute_units,))})
