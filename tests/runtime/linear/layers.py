"""The kernels that the tests of `linear` share, and what a layer should give."""

import numpy as np

from tests.runtime.kernels import solution

FUSED = {"bias": "any", "activation": "any", "residual": True}
EXPERTS = {"grouped": "experts", "column_scale": True, **FUSED}
KERNELS = {
    "bf16": solution("bf16", "bf16", **FUSED),
    "f16": solution("f16", "f16", **FUSED),
    "f16 split": solution("f16", "f16", split_k=2),
    "f16 stream-K": solution("f16", "f16", stream_k=True),
    "f16 gate": solution("f16", "f16", gate=True, **FUSED),
    "f16 tiled": solution("f16", "f16", tiled_a=True),
    "i8": solution("i8", "bf16", scale="any", **FUSED),
    "i8 gate": solution("i8", "bf16", scale="any", gate=True, **FUSED),
    "experts": solution("f32", "f32", **EXPERTS),
    "experts gate": solution("f32", "f32", gate=True, **EXPERTS),
    "experts i8": solution("i8", "bf16", scale="any", **EXPERTS),
    "i8 vector": solution("i8", "f16", scale="vector"),
    "i8 scalar": solution("i8", "f32", scale="scalar"),
}
_SMALL = {"tile": (32, 16, 128), "bias": "any"}
QUANTIZED = [
    solution("u4", "f16", b="f16", **_SMALL),
    solution("mxfp4", "bf16", b="bf16", **_SMALL),
    solution("mxfp4", "bf16", plain_scales=True, **_SMALL),
    solution("fp8", "bf16", scale="block", **_SMALL),
    solution("fp8", "bf16", b="bf16", scale="any", **_SMALL),
]
NAMES = {key: kernel.name for key, kernel in KERNELS.items()}

_ACTIVATIONS = {
    None: lambda y: y,
    "relu": lambda y: np.maximum(y, 0),
    "silu": lambda y: y * (1 + np.tanh(y / 2)) / 2,
    "gelu": lambda y: y * (1 + np.tanh(np.sqrt(2 / np.pi) * (y + 0.044715 * y**3))) / 2,
}


def layer(x, w, bias=None, *, activation=None, gate=None, residual=None):
    y = x.astype(float) @ w.astype(float).T + (0 if bias is None else bias.astype(float))
    if gate:
        first, second = np.split(y, 2, axis=-1)
        y = _ACTIVATIONS[gate](first) * second
    return _ACTIVATIONS[activation](y) + (0 if residual is None else residual.astype(float))


def assert_close(found, expected):
    """To the result's own rounding."""
    assert found.shape == expected.shape
    if found.dtype == np.float16:
        expected = np.where(abs(expected) < 65520, expected, np.copysign(np.inf, expected))
    np.testing.assert_allclose(found.astype(float), expected, rtol=2**-8, atol=1e-4)
