import pytest

import subtile
from tests.runtime.linear.layers import KERNELS, QUANTIZED
from tests.support import build_library


@pytest.fixture(scope="session")
def layers(tmp_path_factory):
    return build_library(tmp_path_factory.mktemp("linear"), KERNELS.values())


@pytest.fixture(scope="session")
def lib(layers):
    return subtile.Library.open(layers)


@pytest.fixture(scope="session")
def quantized_layers(tmp_path_factory):
    return build_library(tmp_path_factory.mktemp("quantized"), QUANTIZED)


@pytest.fixture(scope="session")
def quantized(quantized_layers):
    return subtile.Library.open(quantized_layers)


@pytest.fixture
def gpu(hip, layers):
    return subtile.Library.open(layers, device="hip")
