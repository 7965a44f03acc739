import pytest

from tests.release.debian import installation


@pytest.fixture(scope="session")
def hipblaslt():
    return installation()
