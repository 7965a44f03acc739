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
    read_share: float = 0.7  # of the memory's peak bandwidth, for loads
    write_share: float = 0.7  # for results and partial sums
    cache_share: float = 2.0  # for what misses L2, and is found in the last cache
    duty: float = 0.7  # the share of the peak rate of multiplying that the power limit allows
    duty_8_bits: float = 0.7
    duty_4_bits: float = 0.7
    duty_integer: float = 0.7
    vector_delay: float = 1.0  # cycles that a cycle of decoding adds to a trip
    vector_power: float = 1.0  # its energy, in cycles of the power limit
    fetch_power: float = 0.005  # that of a fetched byte


Calibration = Mapping[str, Constants]  # by target

# A fit to several targets gives each its own value of these, and one value of the others.
OWN_TO_A_TARGET = (
    *("launch", "latency", "fetch_rate", "store_rate", "read_share"),
    *("duty", "duty_8_bits", "duty_integer"),
)

_SHARED = Constants(
    start=0.136, handover=0.451, write_share=0.537, cache_share=4.23,
    duty_4_bits=0.741, vector_delay=1.91, vector_power=1.46, fetch_power=0.00355,
)  # fmt: skip
FITTED = {
    "gfx942": _SHARED._replace(
        launch=2.31, latency=0.498, fetch_rate=20.9, store_rate=29.4, read_share=0.599, duty=0.571,
        duty_8_bits=0.512, duty_integer=0.745,
    ),
    "gfx950": _SHARED._replace(
        launch=2.74, latency=0.361, fetch_rate=37.3, store_rate=25.2, read_share=0.867, duty=0.833,
        duty_8_bits=0.795, duty_integer=0.408,
    ),
}  # fmt: skip
_LENDER = "gfx950"  # to the targets that have no timings


def constants_for(target: str, calibration: Calibration | None = None) -> Constants:
    return (calibration or {}).get(target) or FITTED.get(target) or FITTED[_LENDER]
