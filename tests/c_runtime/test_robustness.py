"""Threads, allocations and damaged indexes, as C programs meet them."""

import os
import re
import shutil
import subprocess
from types import SimpleNamespace

import pytest

from subtile.c_runtime import tables
from subtile.c_runtime.library import FLOAT_FLAGS, SOURCES
from subtile.index import INDEX_FILE
from tests.c_runtime.binding import HERE, write_library
from tests.synthetic import entry, sweep

CLANG = shutil.which("clang-22") or shutil.which("clang")
FUZZ_RUNS = int(os.environ.get("SUBTILE_TEST_FUZZ_RUNS", 20_000))
needs_clang = pytest.mark.skipif(not CLANG, reason="needs clang with its sanitizers")


def compiled(compiler, folder, main, *flags):
    """The program exports the recording HIP, so that is the one that the runtime finds."""
    sources = HERE / main, HERE / "recording_hip.c"
    command = [
        compiler,
        "-O1",
        "-g",
        f"-I{SOURCES}",
        *sources,
        *flags,
        "-rdynamic",
        "-pthread",
        "-ldl",
        "-lm",
    ]
    subprocess.run([*command, "-o", folder / "program"], check=True)
    return folder / "program"


def sanitized(folder, main, sanitizers, *flags):
    # HIP's handles are `void *` to the runtime, so its pointers to HIP's functions differ in type.
    checks = f"-fsanitize={sanitizers}", "-fno-sanitize=function", "-fno-sanitize-recover=all"
    return compiled(CLANG, folder, main, *SOURCES.glob("*.c"), *FLOAT_FLAGS, *checks, *flags)


@pytest.fixture
def folder(tmp_path):
    return write_library(tmp_path / "lib", [*sweep(100), entry(a="f16")], rows_per_table=40)


@pytest.mark.skipif(not shutil.which("cc"), reason="needs cc")
def test_threads_share_handles_and_a_repeated_call_allocates_nothing(prefix, folder, tmp_path):
    flags = "-DCOUNT_ALLOCATIONS", f"-L{prefix}/lib", "-lsubtile", f"-Wl,-rpath,{prefix}/lib"
    output = subprocess.check_output([compiled("cc", tmp_path, "threads.c", *flags), folder], text=True)
    counts = re.findall(r"(\d+) at first, (\d+) when repeated", output)
    assert len(counts) == 6
    assert all(int(first) > 100 and repeated == "0" for first, repeated in counts)


@pytest.mark.slow
@needs_clang
@pytest.mark.judge
def test_threads_do_not_race(folder, tmp_path):
    subprocess.run([sanitized(tmp_path, "threads.c", "thread"), folder], check=True)


@pytest.mark.slow
@needs_clang
@pytest.mark.judge
def test_a_fuzzer_finds_no_index_that_breaks_the_runtime(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "zlib", SimpleNamespace(compress=lambda content, level=0: bytes(content)))
    seeds = [
        [entry(), entry((32, 32, 64), prefer_for=[(64, 64, 256), (3, 5, 7, 256)], file="other.co")],
        [entry(split_k=4), entry(layout="NN", k_multiple=8)],
        [entry(bias="any", activation="any", amax=True)],
    ]
    (corpus := tmp_path / "corpus").mkdir()
    for number, entries in enumerate(seeds):
        shutil.copy(write_library(tmp_path, entries) / INDEX_FILE, corpus / str(number))
    wraps = "-Wl,--wrap=find_zlib,--wrap=read_file"
    fuzzer = sanitized(tmp_path, "fuzz_index.c", "fuzzer,address,undefined", wraps)
    limits = (
        f"-runs={FUZZ_RUNS}",
        "-seed=1",
        "-mutate_depth=2",
        "-reduce_inputs=0",
        "-timeout=20",
        "-rss_limit_mb=2000",
        "-malloc_limit_mb=256",
    )
    done = subprocess.run([fuzzer, corpus, *limits], cwd=tmp_path, capture_output=True, errors="replace")
    print(done.stderr[-3000:])
    assert done.returncode == 0
    assert (
        int(re.search(r"launched (\d+) calls", done.stderr)[1]) > FUZZ_RUNS / 10
    )  # so it got past the reader
