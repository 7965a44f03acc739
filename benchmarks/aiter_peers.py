"""Launches AITER's hand-written kernels on the cycle model.

The code objects are in ROCm/aiter under `hsa/`. They are not part of this project.
"""

import struct
from pathlib import Path
from typing import NamedTuple

import numpy as np

from subtile import cycles
from subtile.base.errors import SubtileError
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
    """One whole tile of bf16 output, with alpha 1 and beta 0. The file may lie anywhere under `folder`."""
    image = _image(folder, peer.file, "gfx950")
    (name,) = Elf(image).kernels
    slots = _bf16_arguments(k) if peer.element == "bf16" else _mxfp4_arguments(k)
    args = [part for slot in range(max(slots) + 1) for part in _in_slot(slots.get(slot, 0))]
    return cycles.record(image, name, (1, 1, 1), (256, 1, 1), args)


def record_block_scaled(target: str, folder: Path, k: int) -> cycles.Recording:
    """One 128x128 tile of fp8 with block scales. The scales of its tokens are transposed, as (K/128, M)."""
    image, side, blocks = _image(folder, BLOCK_SCALED, target), 128, k // 128
    d, a, b = (np.zeros((side, size), np.uint8) for size in (2 * side, k, k))
    floats = (np.zeros(shape, np.float32) for shape in ((blocks, side), (1, blocks), side))
    values = [d, a, b, *floats, side, side, k, k, k, 2 * side, 1, side, 1, blocks]
    (name,) = Elf(image).kernels
    return cycles.record(image, name, (1, 1, 1), (256, 1, 1), [x for each in values for x in _in_slot(each)])


def _image(folder, file, target):
    for image in map(Path.read_bytes, sorted(folder.rglob(file))):
        if Elf(image).target == target:
            return image
    raise SubtileError(f"{folder} holds no {file} for {target}")


def _rows(row_bytes):
    return np.zeros((TILE, row_bytes), np.uint8)


def _shared_arguments(k, row_bytes):
    d, a, b = _rows(2 * TILE), _rows(row_bytes), _rows(row_bytes)
    return {0: d, 2: a, 3: b, 4: 1.0, 14: TILE, 15: TILE, 16: k}


def _bf16_arguments(k):
    strides_in_bytes = {8: 2 * TILE, 10: 2 * k, 12: 2 * k}
    one_split_and_bf16_output = {17: 1, 18: 1}
    return _shared_arguments(k, 2 * k) | strides_in_bytes | one_split_and_bf16_output


def _mxfp4_arguments(k):
    strides_in_elements = {8: TILE, 10: k, 12: k}
    scales = {17: _rows(k // 32), 18: _rows(k // 32), 19: k // 32, 21: k // 32}
    return _shared_arguments(k, k // 2) | strides_in_elements | scales


def _in_slot(value):
    if isinstance(value, np.ndarray):
        return [value, bytes(_SLOT_BYTES - 8)]
    return [struct.pack("<f" if isinstance(value, float) else "<I", value).ljust(_SLOT_BYTES, b"\0")]
