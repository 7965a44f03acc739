"""The speed model's constants. docs/speed-model.md says how they were fitted, and credits the timings."""

from collections.abc import Mapping
from typing import NamedTuple


class Constants(NamedTuple):
    """The defaults are first guesses, from which a fit starts."""

    launch: float = 2.0  # microseconds of a kernel that does next to nothing
    start: float = 0.1  # microseconds for a round of workgroups to start, besides their prologue
    dispatch: float = 0.001  # microseconds to start each of the first round's workgroups
    handover: float = 1.0  # microseconds for partial sums to reach another workgroup of the same launch
    latency: float = 0.35  # microseconds for a tile of K to arrive
    fetch_rate: float = 45.0  # bytes a cycle into one vector cache
    fetch_of_b: float = 1.0  # the time of a byte of B, which neighbours ask for at once, over one of A
    stall: float = 0.1  # of the shorter of fetching and a lone K iteration: a loading wave cannot multiply
    store_rate: float = 30.0  # and out of it
    atomic_rate: float = 10.0  # and out of it as atomic additions
    last_round: float = 0.8  # of a whole round's time for bytes and power, for one that is nearly empty
    read_share: float = 0.7  # of the memory's peak bandwidth, for loads
    write_share: float = 0.7  # for results and partial sums
    cache_share: float = 2.0  # for what misses L2, and is found in the last cache
    duty: float = 0.7  # the power limit's rate of multiplying, over the peak, if nothing were fetched
    duty_8_bits: float = 0.7
    duty_4_bits: float = 0.7
    duty_integer: float = 0.7
    rescaling_delay: float = 3.0  # cycles that a cycle of rescaling the sums adds to a lone K iteration
    rescaling_power: float = 1.0  # its energy, in cycles of the power limit
    fetch_power: float = 0.005  # that of a fetched byte


Calibration = Mapping[str, Constants]  # by target

# A fit to several targets gives each its own value of these, and one value of the others.
OWN_TO_A_TARGET = (
    *("launch", "dispatch", "last_round", "latency", "fetch_rate", "store_rate", "read_share", "write_share"),
    *("duty", "duty_8_bits", "duty_integer", "rescaling_delay"),
)

_SHARED = Constants(
    start=0.0319, handover=1.16, fetch_of_b=1.12, stall=0.138, atomic_rate=20.2, cache_share=5.64,
    duty_4_bits=0.971, rescaling_power=1.38, fetch_power=0.00994,
)  # fmt: skip
FITTED = {
    "gfx942": _SHARED._replace(
        launch=1.11, dispatch=0.000444, latency=0.353, fetch_rate=19.7, store_rate=14.2, last_round=0.468,
        read_share=0.617, write_share=1.07, duty=0.699, duty_8_bits=0.571, duty_integer=1.13,
        rescaling_delay=0.352,
    ),
    "gfx950": _SHARED._replace(
        launch=1.24, dispatch=0.002, latency=0.266, fetch_rate=43.2, store_rate=6.07, last_round=0.314,
        read_share=0.899, write_share=0.422, duty=1.08, duty_8_bits=1.05, duty_integer=0.462,
        rescaling_delay=2.3,
    ),
    "gfx1250": _SHARED._replace(
        launch=1.41, dispatch=0.00309, latency=0.0693, fetch_rate=84.1, store_rate=11.2, last_round=0.549,
        read_share=1.0, write_share=1.24, duty=0.308, duty_8_bits=1.13, duty_integer=0.7, rescaling_delay=3.0,
    ),
}  # fmt: skip
_LENDER = "gfx950"  # to the targets that have no timings


def constants_for(target: str, calibration: Calibration | None = None) -> Constants:
    return (calibration or {}).get(target) or FITTED.get(target) or FITTED[_LENDER]
