"""The two hash tables through which a loader finds an ELF file's symbols, sized and ordered as lld does."""

import struct
from array import array
from functools import lru_cache

_BLOOM_BITS_PER_SYMBOL = 12
_BLOOM_SHIFT = 26


def hash_tables(names: list[bytes]) -> tuple[list[int], bytes, bytes]:
    """The order that the symbols must take in `.dynsym`, then `.gnu.hash` and `.hash`."""
    gnu, system_v = zip(*map(_hashes, names), strict=True)
    bucket_count = max(len(names) // 4, 1)
    order = sorted(range(len(names)), key=[value % bucket_count for value in gnu].__getitem__)
    return (
        order,
        _gnu_table(list(map(gnu.__getitem__, order)), bucket_count),
        _system_v_table(list(map(system_v.__getitem__, order))),
    )


@lru_cache(maxsize=1024)
def _hashes(name: bytes) -> tuple[int, int]:
    """Names come sorted and start alike, so each goes on from the hashes of its start."""
    cut = len(name) - 3 if name.endswith(b".kd") else name.rfind(b"_")
    gnu, system_v = _hashes(name[:cut]) if cut > 0 else (5381, 0)
    for byte in name[max(cut, 0) :]:
        gnu = gnu * 33 + byte
        system_v = (system_v << 4) + byte
        system_v = (system_v ^ system_v >> 24 & 0xF0) & 0x0FFF_FFFF
    return gnu & 0xFFFF_FFFF, system_v


def _gnu_table(hashes: list[int], bucket_count: int) -> bytes:
    words = 1 << (len(hashes) * _BLOOM_BITS_PER_SYMBOL // 64).bit_length()
    bloom, buckets, chain = [0] * words, [0] * bucket_count, [value & ~1 for value in hashes]
    for number, value in enumerate(hashes, 1):
        bloom[value >> 6 & words - 1] |= 1 << (value & 63) | 1 << (value >> _BLOOM_SHIFT)
        if not buckets[bucket := value % bucket_count]:
            buckets[bucket] = number
            chain[number - 2] |= 1  # ends the bucket before; for the first, that is the last of all
    header = struct.pack("<4I", bucket_count, 1, words, _BLOOM_SHIFT)
    return header + array("Q", bloom).tobytes() + array("I", buckets + chain).tobytes()


def _system_v_table(hashes: list[int]) -> bytes:
    count = len(hashes) + 1
    buckets, chain = [0] * count, [0]
    for number, value in enumerate(hashes, 1):
        chain.append(buckets[value % count])
        buckets[value % count] = number
    return array("I", [count, count, *buckets, *chain]).tobytes()
