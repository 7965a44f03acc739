"""The speed model's constants. docs/speed-model.md says how they were fitted, and credits the timings."""

from collections.abc import Mapping
from typing import NamedTuple


class Constants(NamedTuple):
    """The defaults are first guesses, from which a fit starts."""

    launch: float = 2.0  # microseconds of a kernel that does next to nothing
    start: float = 0.5  # microseconds for a round of workgroups to start on their tiles
    handover: float = 1.0  # microseconds for partial sums to reach another workgroup of the same launch
    latency: float = 0.35  # microseconds for a tile of K to arrive
    fetch_rate: float = 45.0  # bytes a cycle into one vector cache
    store_rate: float = 30.0  # and out of it
    atomic_rate: float = 10.0  # and out of it as atomic additions
    last_round: float = 0.8  # of a whole round's time to move its bytes, for one that is nearly empty
    read_share: float = 0.7  # of the memory's peak bandwidth, for loads
    write_share: float = 0.7  # for results and partial sums
    cache_share: float = 2.0  # for what misses L2, and is found in the last cache
    duty: float = 0.7  # the share of the peak rate of multiplying that the power limit allows
    duty_8_bits: float = 0.7
    duty_4_bits: float = 0.7
    duty_integer: float = 0.7
    rescaling_delay: float = 3.0  # cycles that a cycle of rescaling the sums adds to a K iteration
    rescaling_power: float = 1.0  # its energy, in cycles of the power limit
    fetch_power: float = 0.005  # that of a fetched byte


Calibration = Mapping[str, Constants]  # by target

# A fit to several targets gives each its own value of these, and one value of the others.
OWN_TO_A_TARGET = (
    *("launch", "latency", "fetch_rate", "store_rate", "read_share"),
    *("duty", "duty_8_bits", "duty_integer", "rescaling_delay"),
)

_SHARED = Constants(
    start=0.136, handover=0.643, atomic_rate=4.08, last_round=0.159, write_share=0.536, cache_share=4.07,
    duty_4_bits=0.805, rescaling_power=1.0, fetch_power=0.00227,
)  # fmt: skip
FITTED = {
    "gfx942": _SHARED._replace(
        launch=2.39, latency=0.489, fetch_rate=24.6, store_rate=27.3, read_share=0.597, duty=0.49,
        duty_8_bits=0.7, duty_integer=0.635, rescaling_delay=5.63,
    ),
    "gfx950": _SHARED._replace(
        launch=2.76, latency=0.212, fetch_rate=29.6, store_rate=9.13, read_share=0.873, duty=0.896,
        duty_8_bits=0.883, duty_integer=0.414, rescaling_delay=2.02,
    ),
}  # fmt: skip
_LENDER = "gfx950"  # to the targets that have no timings


def constants_for(target: str, calibration: Calibration | None = None) -> Constants:
    return (calibration or {}).get(target) or FITTED.get(target) or FITTED[_LENDER]
