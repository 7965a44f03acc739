import pytest

from tests.runtime.emulated_gpu import hip, use_gpu  # noqa: F401  (fixtures)


@pytest.fixture(autouse=True, scope="session")
def _no_shared_cache():
    """Tests count what gets built, and must not write to the cache of whoever runs them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("SUBTILE_CACHE", raising=False)
        yield
