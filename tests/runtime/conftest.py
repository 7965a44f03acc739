import pytest

import subtile
from tests.runtime.kernels import KERNELS
from tests.support import build_library


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    return build_library(tmp_path_factory.mktemp("runtime"), KERNELS.values())


@pytest.fixture(scope="session")
def lib(built):
    return subtile.Library.open(built, target="gfx950", device="emulator")


@pytest.fixture(scope="session")
def lib942(built):
    return subtile.Library.open(built, target="gfx942")


@pytest.fixture
def gpu(hip, built):
    return subtile.Library.open(built, device="hip")
