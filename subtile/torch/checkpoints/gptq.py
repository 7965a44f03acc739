"""GPTQ: matrices are transposed. Each int32 holds eight of K, or eight features' zero points."""

import re

import torch

from subtile.base.errors import Unsupported
from subtile.torch.checkpoints.scheme import Scheme
from subtile.torch.checkpoints.stored import Nibbles, Settings, StoredLayer, Unpacked, codes_of, grouped

TENSORS = {"qweight", "qzeros", "scales", "g_idx"}
_ONE_EACH = 0x11111111


def settings(config: Settings, layer: str) -> Settings | None:
    """Apply the first of GPTQModel's `dynamic` rules that matches. One with -: skips the layer."""
    if config.get("rotation"):
        raise Unsupported("the checkpoint rotates its layers' inputs")
    for pattern, changes in (config.get("dynamic") or {}).items():
        if re.match(pattern.removeprefix("+:").removeprefix("-:"), layer):
            return None if pattern.startswith("-:") else {**config, **changes}
    return config


def scheme(settings: Settings) -> Scheme:
    if _version(settings) not in ("gptq", "gptq_v2"):
        raise Unsupported(f"it is in the {_version(settings)} layout, not gptq or gptq_v2")
    if settings.get("bits", 4) != 4:
        raise Unsupported(f"it is GPTQ of {settings['bits']} bits, not 4")
    return Scheme("GPTQ int4", "u4", max(settings.get("group_size", -1), 0))


def unpack(layer: StoredLayer, scheme: Scheme) -> Unpacked:
    features, k = layer.shape
    scales = layer.tensor("scales", None, None, features)
    codes = Nibbles(layer.tensor("qweight", torch.int32, k // 8, features).T)
    zeros = layer.tensor("qzeros", torch.int32, len(scales), features // 8)
    if _version(layer.settings) == "gptq":  # one was taken from each zero point, with borrows between them
        zeros = zeros + _ONE_EACH
    group_of = layer.tensor("g_idx", layer.tensors["g_idx"].dtype, k) if "g_idx" in layer.tensors else None
    return grouped(layer, codes, scales.T, codes_of(zeros, 4).T, scheme, group_of)


def _version(settings: Settings) -> str:
    return str(settings.get("checkpoint_format") or settings.get("format") or "gptq").lower()
