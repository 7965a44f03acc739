"""The speed model's constants. docs/speed-model.md says how they were fitted, and credits the timings."""

from collections.abc import Mapping
from typing import NamedTuple


class Constants(NamedTuple):
    """The defaults are first guesses, from which a fit starts."""

    launch: float = 2.0  # microseconds of a kernel that does next to nothing
    start: float = 0.1  # microseconds for a round of workgroups to start, besides their prologue
    handover: float = 1.0  # microseconds for partial sums to reach another workgroup of the same launch
    latency: float = 0.35  # microseconds for a tile of K to arrive
    fetch_rate: float = 45.0  # bytes a cycle into one vector cache
    fetch_of_b: float = 1.0  # the time of a byte of B, which neighbours ask for at once, over one of A
    store_rate: float = 30.0  # and out of it
    atomic_rate: float = 10.0  # and out of it as atomic additions
    read_share: float = 0.7  # of the memory's peak bandwidth, for loads
    write_share: float = 0.7  # for results and partial sums
    cache_share: float = 2.0  # for what misses L2, and is found in the last cache
    duty: float = 0.7  # the share of the peak rate that the power limit would allow to multiplying alone
    duty_8_bits: float = 0.7
    duty_4_bits: float = 0.7
    duty_integer: float = 0.7
    rescaling_delay: float = 3.0  # cycles that a cycle of rescaling the sums adds to a K iteration
    rescaling_power: float = 1.0  # its energy, in cycles of the power limit
    fetch_power: float = 0.005  # that of a fetched byte


Calibration = Mapping[str, Constants]  # by target

# A fit to several targets gives each its own value of these, and one value of the others.
OWN_TO_A_TARGET = (
    *("launch", "latency", "fetch_rate", "store_rate", "read_share", "write_share"),
    *("duty", "duty_8_bits", "duty_integer", "rescaling_delay"),
)

_SHARED = Constants(
    start=0.061, handover=1.0, fetch_of_b=1.17, atomic_rate=8.44, cache_share=3.94, duty_4_bits=0.752,
    rescaling_power=1.06, fetch_power=0.00396,
)  # fmt: skip
FITTED = {
    "gfx942": _SHARED._replace(
        launch=1.39, latency=0.536, fetch_rate=31.6, store_rate=26.4, read_share=0.584, write_share=1.27,
        duty=0.459, duty_8_bits=0.417, duty_integer=0.573, rescaling_delay=5.63,
    ),
    "gfx950": _SHARED._replace(
        launch=1.68, latency=0.343, fetch_rate=40.4, store_rate=13.2, read_share=0.865, write_share=0.577,
        duty=0.849, duty_8_bits=0.808, duty_integer=0.413, rescaling_delay=1.93,
    ),
    "gfx1250": _SHARED._replace(
        launch=2.36, latency=0.141, fetch_rate=66.0, store_rate=25.7, read_share=0.875, write_share=0.382,
        duty=0.283, duty_8_bits=0.565, duty_integer=0.7, rescaling_delay=3.0,
    ),
}  # fmt: skip
_LENDER = "gfx950"  # to the targets that have no timings


def constants_for(target: str, calibration: Calibration | None = None) -> Constants:
    return (calibration or {}).get(target) or FITTED.get(target) or FITTED[_LENDER]
