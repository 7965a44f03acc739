"""Launches AITER's hand-written 256x256 gfx950 kernels on the cycle model.

The code objects are in ROCm/aiter under `hsa/gfx950/`. They are not part of this project.
"""

import struct
from pathlib import Path
from typing import NamedTuple

import numpy as np

from subtile import cycles
from subtile.base.errors import SubtileError
from subtile.toolchain.elf import Elf

TILE = 256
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
    paths = sorted(folder.rglob(peer.file))
    images = [image for image in map(Path.read_bytes, paths) if Elf(image).target == "gfx950"]
    if not images:
        raise SubtileError(f"{folder} holds no {peer.file} for gfx950")
    (name,) = Elf(images[0]).kernels
    slots = _bf16_arguments(k) if peer.element == "bf16" else _mxfp4_arguments(k)
    args = [part for slot in range(max(slots) + 1) for part in _in_slot(slots.get(slot, 0))]
    return cycles.record(images[0], name, (1, 1, 1), (256, 1, 1), args)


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
