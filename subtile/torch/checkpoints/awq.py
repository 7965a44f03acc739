"""AWQ's GEMM layout: matrices are transposed, and each int32 holds eight features."""

import torch
from torch import Tensor

from subtile.base.errors import Unsupported
from subtile.runtime.call import Array
from subtile.torch.checkpoints.packed import Packed, Unpacked, four_bits, group_size, nibbles

_NIBBLE_OF_FEATURE = [0, 4, 1, 5, 2, 6, 3, 7]


def unpack(layer: Packed) -> Unpacked:
    settings, k = layer.settings, layer.k
    version = str(settings.get("version") or settings.get("format") or "gemm").lower()
    if settings.get("bits", 4) != 4 or version != "gemm":
        raise Unsupported(f"it is AWQ's {version} layout of {settings.get('bits')} bits, not gemm of 4")
    scales = layer.tensor("scales", None, None, layer.features)
    codes = _by_feature(layer.tensor("qweight", torch.int32, k, layer.features // 8))
    zeros = _by_feature(layer.tensor("qzeros", torch.int32, len(scales), layer.features // 8))
    return four_bits("AWQ", codes, scales.T, zeros, group_size(None, k, len(scales)))


def _by_feature(words: Tensor) -> Array:
    return nibbles(words).reshape(len(words), -1, 8)[..., _NIBBLE_OF_FEATURE].reshape(len(words), -1).T
