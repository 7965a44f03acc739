import pytest

import subtile
from tests.runtime.linear.layers import KERNELS
from tests.support import build_library


@pytest.fixture(scope="session")
def layers(tmp_path_factory):
    return build_library(tmp_path_factory.mktemp("linear"), KERNELS.values())


@pytest.fixture(scope="session")
def lib(layers):
    return subtile.Library.open(layers)


@pytest.fixture
def gpu(hip, layers):
    return subtile.Library.open(layers, device="hip")
