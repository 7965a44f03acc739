"""The candidates that only quantized inputs need, beside those of `sweeps`."""

from itertools import product

from subtile.contract.tuning import DIRECT, Tuning
from subtile.target import ELEMENTS

# Each wave converts all the weights that it multiplies, so no two waves should share a row.
_FEW_TOKENS = [
    Tuning((*sides, depth), (1, 1), waves_k=waves_k, stream_k=stream_k)
    for sides, (depth, waves_k), stream_k in product(
        ((64, 2), (64, 4), (64, 8), (32, 16), (64, 16), (64, 32)),
        ((256, 4), (512, 4), (512, 8), (1024, 8)),
        (False, True),
    )
]
_MANY_TOKENS = [
    Tuning((*sides, depth), (waves, 1), read_a=DIRECT)
    for sides, depth, waves in product(
        ((64, 64), (128, 64), (256, 64), (128, 128), (256, 128), (128, 256)), (64, 128), (4, 8)
    )
]
# Each wave has a whole block of A's rows, so few fetch the same scales of B. No larger sums fit the VGPRs.
_BLOCK_SCALED = [Tuning((m, n, 128), (m // 128, 4)) for m, n in ((256, 192), (256, 128), (128, 128))]


def format_tunings(a: str, b: str) -> list[Tuning]:
    first, second = ELEMENTS[a], ELEMENTS[b]
    if first.largest and second.largest:
        return _BLOCK_SCALED
    tunings = _FEW_TOKENS + _MANY_TOKENS if first.bits < second.bits else []
    if a == "u4":  # `large_groups` needs the swap
        tunings += [each._replace(source_swap=True) for each in tunings]
    return tunings
