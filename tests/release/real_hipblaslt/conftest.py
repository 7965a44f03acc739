import pytest

from tests.release.debian import installation


@pytest.fixture(scope="session")
def hipblaslt():
    return installation()


@pytest.fixture
def one_stream(monkeypatch):
    """Lets hipBLASLt choose the kernels that count in its handle's synchronizer."""
    monkeypatch.setenv("TENSILE_SOLUTION_SELECTION_METHOD", "2")
