import pytest

from tests.release.real_hipblaslt.debian import installation


@pytest.fixture(scope="session")
def hipblaslt():
    return installation()
