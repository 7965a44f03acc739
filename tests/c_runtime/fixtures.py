"""One C runtime for the whole session. The loader would bind a second recorder to the first one's library."""

import pytest

from tests.c_runtime.binding import Runtime, install


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    return install(tmp_path_factory.mktemp("prefix"))


@pytest.fixture(scope="session")
def runtime(prefix):
    return Runtime(prefix)
