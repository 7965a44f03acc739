"""AWQ's GEMM layout: matrices are transposed, and each int32 holds eight features."""

import torch
from torch import Tensor

from subtile.base.errors import Unsupported
from subtile.runtime.call import Array
from subtile.torch.checkpoints.scheme import Scheme
from subtile.torch.checkpoints.stored import Settings, StoredLayer, Unpacked, four_bits, nibbles

TENSORS = {"qweight", "qzeros", "scales"}
_NIBBLE_OF_FEATURE = [0, 4, 1, 5, 2, 6, 3, 7]


def scheme(settings: Settings) -> Scheme:
    version = str(settings.get("version") or settings.get("format") or "gemm").lower()
    if (bits := settings.get("bits", settings.get("w_bit", 4))) != 4 or version != "gemm":
        raise Unsupported(f"it is AWQ's {version} layout of {bits} bits, not gemm of 4")
    return Scheme("AWQ int4", "u4", max(settings.get("group_size", settings.get("q_group_size", 128)), 0))


def unpack(layer: StoredLayer, scheme: Scheme) -> Unpacked:
    features, k = layer.shape
    scales = layer.tensor("scales", None, None, features)
    codes = _by_feature(layer.tensor("qweight", torch.int32, k, features // 8))
    zeros = _by_feature(layer.tensor("qzeros", torch.int32, len(scales), features // 8))
    return four_bits(codes, scales.T, zeros, k // max(len(scales), 1))


def _by_feature(words: Tensor) -> Array:
    return nibbles(words).reshape(len(words), -1, 8)[..., _NIBBLE_OF_FEATURE].reshape(len(words), -1).T
