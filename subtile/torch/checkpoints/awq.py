"""AWQ's GEMM layout: matrices are transposed, and each int32 holds eight features."""

import torch

from subtile.base.errors import Unsupported
from subtile.torch.checkpoints.scheme import Scheme
from subtile.torch.checkpoints.stored import (
    Nibbles,
    Settings,
    StoredLayer,
    Unpacked,
    awq_places,
    codes_of,
    grouped,
)

TENSORS = {"qweight", "qzeros", "scales"}


def scheme(settings: Settings) -> Scheme:
    version = str(settings.get("version") or settings.get("format") or "gemm").lower()
    if (bits := settings.get("bits", settings.get("w_bit", 4))) != 4 or version != "gemm":
        raise Unsupported(f"it is AWQ's {version} layout of {bits} bits, not gemm of 4")
    return Scheme("AWQ int4", "u4", max(settings.get("group_size", settings.get("q_group_size", 128)), 0))


def unpack(layer: StoredLayer, scheme: Scheme) -> Unpacked:
    features, k = layer.shape
    scales = layer.tensor("scales", None, None, features)
    words, places = layer.tensor("qweight", torch.int32, k, features // 8), awq_places(features)
    zeros = codes_of(layer.tensor("qzeros", torch.int32, len(scales), features // 8), 4)[:, places]
    return grouped(layer, Nibbles(words, True, places), scales.T, zeros.T, scheme)
