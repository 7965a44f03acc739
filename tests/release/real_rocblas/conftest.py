import pytest

from tests.release.debian import ROCBLAS, installation


@pytest.fixture(scope="session")
def rocblas():
    return installation(ROCBLAS)
