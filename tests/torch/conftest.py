import pytest

import subtile
from tests.runtime.kernels import solution
from tests.support import build_library

pytest.importorskip("torch")

_SMALL = {"tile": (32, 16, 128), "bias": "any"}


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    kernels = [solution("f16", "f16", **_SMALL), solution("u4", "f16", b="f16", **_SMALL)]
    return build_library(tmp_path_factory.mktemp("torch"), kernels)


@pytest.fixture(scope="session")
def lib(built):
    return subtile.Library.open(built)
