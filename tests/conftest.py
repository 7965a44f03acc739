import pytest

from tests.c_runtime.fixtures import prefix, runtime  # noqa: F401  (fixtures)
from tests.runtime.emulated_gpu import hip, isolated_gpu, use_gpu  # noqa: F401  (fixtures)


@pytest.fixture(autouse=True, scope="session")
def _no_shared_cache():
    """Tests count what gets built, and must not write to the cache of whoever runs them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("SUBTILE_CACHE", raising=False)
        yield


def pytest_addoption(parser):
    parser.addoption(
        "--no-skips", action="store_true", help="fail a test that skips, unless it is `unobtainable`"
    )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _refusing_skips((yield), item)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _refusing_skips((yield), collector)


def _refusing_skips(report, node):
    is_allowed = not node.config.getoption("--no-skips") or node.get_closest_marker("unobtainable")
    if report.skipped and not is_allowed and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"unexpected skip: {report.longrepr[-1]}"
    return report
