import pytest

import subtile
from subtile import emulator
from tests.runtime.kernels import solution
from tests.support import build_library

pytest.importorskip("torch")

_SMALL = {"tile": (32, 16, 128), "bias": "any"}


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    kernels = [
        *(solution(a, "f16", b="f16", **_SMALL) for a in ("f16", "u4")),
        solution("fp8", "f16", scale="block", **_SMALL),
        solution("i8", "f16", scale="vector", **_SMALL),
    ]
    return build_library(tmp_path_factory.mktemp("torch"), kernels)


@pytest.fixture(scope="session")
def lib(built):
    return subtile.Library.open(built)


@pytest.fixture(scope="session")
def f32_lib(tmp_path_factory):
    fused = {"tile": (16, 16, 16), "bias": "any", "activation": "any", "residual": True}
    kernels = [
        solution("f32", "f32", **fused),
        solution("f32", "f32", gate=True, **fused),
        solution("f32", "f32", grouped="experts", column_scale=True, **fused),
    ]
    return subtile.Library.open(build_library(tmp_path_factory.mktemp("f32"), kernels))


@pytest.fixture
def launches(monkeypatch):
    kernels, launch = [], emulator.launch
    monkeypatch.setattr(emulator, "launch", lambda *x, **keys: kernels.append(x[1]) or launch(*x, **keys))
    return kernels


@pytest.fixture(scope="session")
def libraries(tmp_path_factory):
    small = {"tile": (64, 16, 128), "waves": (4, 1), "bias": "any"}
    kernels = [
        *(solution(a, "bf16", b="bf16", **small) for a in ("bf16", "u4", "mxfp4")),
        *(solution(a, "bf16", b=b, scale="any", **small) for a in ("fp8", "i8") for b in (a, "bf16")),
        solution("u4", "f16", b="f16", **small),
        solution("fp8", "bf16", scale="block", **small),
        solution("mxfp4", "bf16", b="bf16", grouped="experts", column_scale=True, **small),
        *(solution("fp8_fnuz", "bf16", scale=each, target="gfx942", **small) for each in ("any", "block")),
    ]
    folder = build_library(tmp_path_factory.mktemp("checkpoints"), kernels)
    return {target: subtile.Library.open(folder, target) for target in ("gfx942", "gfx950")}
