"""How an ALU operation passes uninitialised bits on. It works alike on integers and on arrays."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any


def bitwise_spread(compute: Callable[..., Any], values: Sequence[Any], taints: dict[int, Any]) -> Any:
    """The result bits that depend on the tainted bits of the sources in `taints`.

    Exact where each result bit depends on at most one bit of each such source: it is then enough to
    try every source's garbage as all zeros and as all ones.
    """
    expected = compute(*values)
    spread = expected ^ expected
    trial = list(values)
    for choice in itertools.product((False, True), repeat=len(taints)):
        for ones, (index, bits) in zip(choice, taints.items(), strict=True):
            trial[index] = values[index] | bits if ones else values[index] & ~bits
        spread = spread | compute(*trial) ^ expected
    return spread
