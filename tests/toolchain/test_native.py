"""Compiling C for the host, once."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from subtile.toolchain import native
from subtile.toolchain.llvm import ToolchainError

FILES = {"answer.c": '__attribute__((visibility("default"))) int answer(void) { return 42; }\n'}


@pytest.fixture
def runs(tmp_path, monkeypatch):
    """Without zig, `$CC` compiles. Gives the number of times that it has."""
    script = tmp_path / "counting cc"
    script.write_text(f'#!/bin/sh\necho >> "{tmp_path}/runs"\nexec {shutil.which("cc")} "$@"\n')
    script.chmod(0o755)
    monkeypatch.setattr(native, "find_zig", lambda: None)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setenv("CC", f"'{script}' -w")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return lambda: len((tmp_path / "runs").read_text())


def answer(_=None):
    return native.load_library(FILES, "libanswer.so").answer()


def test_callers_at_one_time_compile_once_and_a_damaged_copy_is_replaced(runs, tmp_path):
    with ThreadPoolExecutor(4) as pool:
        assert (list(pool.map(answer, range(4))), runs()) == ([42] * 4, 1)
    [kept] = tmp_path.glob("cache/subtile/*.so")
    kept.write_bytes(kept.read_bytes()[:-100])
    assert (answer(), answer(), runs()) == (42, 42, 2)


def test_a_user_with_no_home_compiles_once_too_but_trusts_no_open_folder(runs, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", "/dev/null")
    assert (answer(), answer(), runs()) == (42, 42, 1)
    next(tmp_path.glob("subtile-cache-*")).chmod(0o777)
    assert (answer(), runs()) == (42, 2)


def test_a_missing_compiler_is_named(runs, monkeypatch):
    monkeypatch.setenv("CC", "absent-cc")
    with pytest.raises(ToolchainError, match="no C compiler 'absent-cc'"):
        answer()
