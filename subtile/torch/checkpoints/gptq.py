"""GPTQ: matrices are transposed. Each int32 holds eight of K, or eight features' zero points."""

import torch

from subtile.base.errors import Unsupported
from subtile.torch.checkpoints.packed import Packed, Unpacked, four_bits, nibbles

_ONE_EACH = 0x11111111


def unpack(layer: Packed) -> Unpacked:
    settings, k = layer.settings, layer.k
    version = str(settings.get("checkpoint_format") or settings.get("format") or "gptq").lower()
    if version not in ("gptq", "gptq_v2"):
        raise Unsupported(f"it is in the {version} layout, not gptq or gptq_v2")
    if "qweight" in layer.tensors and 8 * len(layer.tensors["qweight"]) != k:
        raise Unsupported(f"it is GPTQ of {settings.get('bits', 'other than 4')} bits, not 4")
    scales = layer.tensor("scales", None, None, layer.features)
    codes = nibbles(layer.tensor("qweight", torch.int32, k // 8, layer.features).T)
    zeros = layer.tensor("qzeros", torch.int32, len(scales), layer.features // 8)
    if version == "gptq":  # one was taken from each zero point, with borrows between neighbours
        zeros = zeros + _ONE_EACH
    group_of = layer.tensor("g_idx", layer.tensors["g_idx"].dtype, k) if "g_idx" in layer.tensors else None
    # A config may give some layers groups of their own, so the tensors know best.
    group = settings.get("group_size", -1) if group_of is None else int((group_of == 0).sum())
    return four_bits("GPTQ", codes, scales.T, nibbles(zeros).T, group if group > 0 else k, group_of)
