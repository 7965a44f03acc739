"""Launches AITER's hand-written kernels on the cycle model.

The code objects are in ROCm/aiter under `hsa/`. They are not part of this project.
"""

import re
import struct
from pathlib import Path
from typing import NamedTuple

import numpy as np

from subtile import cycles
from subtile.base.errors import SubtileError
from subtile.base.rounding import round_up
from subtile.toolchain.elf import Elf

TILE = 256
BLOCK_SCALED = "fp8gemm_bf16_blockscale_BpreShuffle_128x128.co"
_SLOT_BYTES = 16  # each argument has a slot of its own


class Peer(NamedTuple):
    title: str
    file: str
    element: str
    preshuffled: bool


PEERS = (
    Peer("AITER bf16", "bf16gemm_bf16_tn_256x256.co", "bf16", False),
    Peer("AITER bf16, shuffled B", "bf16gemm_bf16_tn_256x256_bpreshuffle.co", "bf16", True),
    Peer("AITER MXFP4", "f4gemm_bf16_per1x32Fp4_noBpreShuffle_256x256.co", "mxfp4", False),
    Peer("AITER MXFP4, shuffled B", "f4gemm_bf16_per1x32Fp4_BpreShuffle_256x256.co", "mxfp4", True),
)


def record(peer: Peer, folder: Path, k: int) -> cycles.Recording:
    """The file may lie anywhere under `folder`."""
    return record_tile(_image(folder, peer.file, "gfx950"), peer.element, (TILE, TILE), k)


def record_block_scaled(target: str, folder: Path, k: int) -> cycles.Recording:
    return record_tile(_image(folder, BLOCK_SCALED, target), "fp8", (128, 128), k)


def tile_of(file: str) -> tuple[int, int]:
    """Read a kernel's rows of the weight, and its tokens. AITER's names have the tokens first."""
    tokens, rows = re.search(r"_(\d+)x(\d+)[_.]", file).groups()
    return int(rows), int(tokens)


def record_tile(image: bytes, element: str, tile: tuple[int, int], k: int) -> cycles.Recording:
    """Record one whole tile of bf16 output, with alpha 1, beta 0 and K unsplit."""
    (name,) = Elf(image).kernels
    slots = _ARGUMENTS[element.removesuffix("_fnuz")](*tile, k)
    args = [part for slot in range(max(slots) + 1) for part in _in_slot(slots.get(slot, 0))]
    return cycles.record(image, name, (1, 1, 1), (256, 1, 1), args)


def _image(folder, file, target):
    for image in map(Path.read_bytes, sorted(folder.rglob(file))):
        if Elf(image).target == target:
            return image
    raise SubtileError(f"{folder} holds no {file} for {target}")


def _bytes(rows, row_bytes):
    return np.zeros((round_up(rows, TILE), row_bytes), np.uint8)


def _like_blas(rows, tokens, k, row_bytes):
    d, x, w = _bytes(tokens, 2 * rows), _bytes(tokens, row_bytes), _bytes(rows, row_bytes)
    return {0: d, 2: x, 3: w, 4: 1.0, 14: tokens, 15: rows, 16: k}


def _bf16(rows, tokens, k):
    strides_in_bytes = {6: 2 * rows, 8: 2 * rows, 10: 2 * k, 12: 2 * k}
    one_split_and_bf16_output = {17: 1, 18: 1, 21: _bytes(1, 16)}
    return _like_blas(rows, tokens, k, 2 * k) | strides_in_bytes | one_split_and_bf16_output


def _mxfp4(rows, tokens, k):
    strides_in_elements = {8: rows, 10: k, 12: k}
    scales = {17: _bytes(tokens, k // 32), 18: _bytes(rows, k // 32), 19: k // 32, 21: k // 32}
    return _like_blas(rows, tokens, k, k // 2) | strides_in_elements | scales


def _scaled(rows, tokens, k):
    """The scales are one for each row, or else for each 128 of K, with the tokens' as (K/128, tokens)."""
    matrices = _bytes(tokens, 2 * rows), _bytes(tokens, k), _bytes(rows, k)
    scales_and_bias = (_bytes(count, k // 32) for count in (tokens, rows, rows))
    sizes = tokens, rows, k, k, k, 2 * rows, 1, tokens, rows // 128, k // 128
    return dict(enumerate((*matrices, *scales_and_bias, *sizes)))


_ARGUMENTS = {"bf16": _bf16, "mxfp4": _mxfp4, "fp8": _scaled, "i8": _scaled}


def _in_slot(value):
    if isinstance(value, np.ndarray):
        return [value, bytes(_SLOT_BYTES - 8)]
    return [struct.pack("<f" if isinstance(value, float) else "<I", value).ljust(_SLOT_BYTES, b"\0")]
