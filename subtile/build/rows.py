"""A planned kernel as one line of text, so that a hundred thousand load and sort in milliseconds.

    gemm_bf16_bf16_TN_64x64x64_w2x2 <parameters><kind><listing><cut>

Rows sort as their names do. The first two digests decide a kernel's code, and `listing` what the index
says of it. The last character tells whether a shard may end with this kernel.
"""

from subtile.build.storage import digest_bytes

MEAN_SHARD = 64
KIND_DIGITS = 16
_DIGITS = 32
CUT = "|"

NAME = slice(-2 * _DIGITS - KIND_DIGITS - 2)
CODE = slice(-_DIGITS - 1)  # with the name
KIND = slice(-_DIGITS - KIND_DIGITS - 1, -_DIGITS - 1)


def row(name: str, parameters: str, kind: str, listing: str) -> str:
    """Only the name decides the cut, so that a new key or a new generator moves no kernel."""
    is_cut = int(digest_bytes(name.encode())[:8], 16) % MEAN_SHARD == 0
    return f"{name} {parameters}{kind}{listing}{CUT if is_cut else '.'}"


def with_listing(row: str, listing: str) -> str:
    return f"{row[CODE]}{listing}{row[-1]}"
