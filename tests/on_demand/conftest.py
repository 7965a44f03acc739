import pytest

from subtile.on_demand import making


@pytest.fixture(scope="session")
def shared_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(autouse=True)
def cache(shared_cache, monkeypatch):
    """Tests share kernels, unless they ask for `own_cache`."""
    monkeypatch.setenv("SUBTILE_CACHE", str(shared_cache))


@pytest.fixture
def own_cache(cache, tmp_path, monkeypatch):
    monkeypatch.setenv("SUBTILE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache/kernels"


@pytest.fixture
def made(monkeypatch):
    """Lists the kernels that go through the verifier."""
    names, verify = [], making.verify_kernel

    def counted(info, code_object):
        names.append(info.solution.name)
        return verify(info, code_object)

    monkeypatch.setattr(making, "verify_kernel", counted)
    return names
