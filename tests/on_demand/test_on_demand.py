"""Kernels on demand: what is made, when, and what the cache is trusted with."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import subtile
from subtile import Library, SubtileError, Unsupported
from subtile.codegen.generator import Generator
from subtile.codegen.template_files import builtin_texts
from subtile.on_demand import cache as cache_module
from subtile.on_demand import making
from subtile.spec import load_spec
from subtile.toolchain.linker import kernels_in
from tests.runtime.kernels import BF16, assert_exact, integers, product, solution
from tests.support import build_library, run_graph

X, W = integers((5, 64), BF16), integers((24, 64), BF16, seed=1)
LARGE_TILE = solution("bf16", "bf16", tile=(256, 256, 64), waves=(2, 2))


def on_demand(**keys):
    return Library.open(target="gfx950", **keys)


def machine_code(kernel):
    [found] = [x for x in kernels_in(kernel.code_object.read_bytes()) if x.name == kernel.name]
    return found.code


def check_a_call(lib):
    assert_exact(lib.linear(X, W), product(X, W.T))


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return build_library(tmp_path_factory.mktemp("built"), [LARGE_TILE])


@pytest.fixture
def unverified(monkeypatch):
    """Saves the verifier's time in tests of selection. Their kernels must stay out of the shared cache."""
    monkeypatch.setattr(making, "verify_kernel", lambda *_: subtile.verify.Verdict("", 0, 0))


def test_a_kernel_is_made_once_for_all_threads_and_later_libraries(own_cache, made):
    lib = on_demand()
    assert lib.linear(X[:0], W).shape == (0, 24)
    assert lib.solutions == []
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check_a_call, [lib, lib, on_demand(), on_demand()]))
    [kernel] = lib.solutions
    assert kernel.code_object.parent == own_cache
    later = on_demand()
    assert later.estimate(24, 5, 64, solution=kernel.name) > 0
    assert later.solutions == [kernel] == [later.select(24, 5, 64, a="bf16")]
    assert_exact(later.gemm(W, X.T, solution=kernel), product(W, X.T))
    assert made == [kernel.name]


def test_experts_and_other_kernels():
    lib, w = on_demand(), np.stack([W, -W])
    y = lib.grouped_linear(X, w, np.array([2, 5], np.int32))
    assert_exact(y, np.concatenate([product(X[:2], W.T), -product(X[2:], W.T)]))
    matrix = integers((19, 7), np.float32, "F")
    assert_exact(lib.launch("row_sums", a=matrix, d=np.empty(19, np.float32)), matrix.sum(1))


def test_a_few_kernels_serve_all_sizes_in_any_order(own_cache, monkeypatch):
    monkeypatch.setattr(making, "verified_code_object", lambda info, _: info.solution.name.encode())
    sizes = [(m, tokens) for m in (768, 4096, 28672) for tokens in range(1, 9000, 97)]
    forwards, backwards = on_demand(), on_demand()
    chosen = {size: forwards.select(*size, 4096, a="bf16") for size in sizes}
    assert chosen == {size: backwards.select(*size, 4096, a="bf16") for size in reversed(sizes)}
    assert 3 <= len(forwards.solutions) <= 8


def test_damaged_swapped_and_stale_entries_are_made_again(own_cache, made, monkeypatch):
    builds, build = [], making.verified_code_object

    def only_first_verified(info, toolchain):
        builds.append(builds[0] if builds else build(info, toolchain))
        return builds[0]

    monkeypatch.setattr(making, "verified_code_object", only_first_verified)
    check_a_call(on_demand())
    files = {path: path.read_bytes() for path in own_cache.iterdir() if path.suffix != ".lock"}
    contents = list(files.values())
    assert len(files) == 3
    for (path, data), other in zip(files.items(), [*contents[1:], contents[0]], strict=True):
        for wrong in (data[:-40] + bytes([data[-40] ^ 1]) + data[-39:], other):
            path.write_bytes(wrong)
            check_a_call(on_demand())
            assert path.read_bytes() == data
    assert len(builds) == 5
    monkeypatch.setattr(cache_module, "code_digest", lambda stage: "another release")
    check_a_call(on_demand())
    assert len(builds) == 6


def test_a_wrong_kernel_is_neither_run_nor_kept(own_cache, monkeypatch):
    texts = builtin_texts()
    texts["epilogue.s.j2"] = "s_endpgm\n" + texts["epilogue.s.j2"]
    monkeypatch.setattr(making, "_generator", lambda: Generator(texts, {}))
    lib = on_demand()
    with pytest.raises(SubtileError, match="fails verification"):
        lib.linear(X, W)
    assert not lib.solutions
    assert not list(own_cache.glob("*.hsaco"))


def test_a_cache_that_cannot_be_written_only_warns(own_cache, unverified):
    own_cache.parent.write_text("a file")
    with pytest.warns(UserWarning, match="cannot write"):
        check_a_call(on_demand())


def test_a_built_kernel_serves_unless_it_is_poor_or_missing(built, made):
    plain, lib = Library.open(built), Library.open(built, jit=True)
    assert lib.select(4096, 4096, 4096, a="bf16").name == LARGE_TILE.name
    assert plain.select(24, 5, 4096, a="bf16").name == LARGE_TILE.name
    with pytest.raises(Unsupported, match="bias"):
        plain.linear(X, W, W[:, 0].copy())
    assert not made
    better = lib.select(24, 5, 4096, a="bf16")
    assert lib.solutions == [*plain.solutions, better]
    assert_exact(lib.linear(X, W, W[:, 0].copy()), product(X, W.T) + W[:, 0].astype(float))
    assert_exact(lib.linear(X, W, solution=LARGE_TILE.name), product(X, W.T))


def test_a_library_built_from_the_spec_selects_the_same_kernels(own_cache, unverified, tmp_path):
    lib, spec = on_demand(), tmp_path / "specs/used.yaml"
    with pytest.raises(SubtileError, match="no spec to write"):
        lib.write_spec(spec)
    check_a_call(lib)
    lib.write_spec(spec)
    calls = [(n, bias) for n in (1, 70) for bias in ("none", "f32")]
    chosen = [lib.select(4096, n, 4096, a="bf16", bias=bias) for n, bias in calls]
    lib.write_spec(spec)
    assert "24x5x64" in spec.read_text()
    run_graph(tmp_path)
    ahead = Library.open(tmp_path / "out/lib")
    assert {x.name for x in ahead.solutions} == {x.name for x in lib.solutions}
    for (n, bias), ours in zip(calls, chosen, strict=True):
        theirs = ahead.select(4096, n, 4096, a="bf16", bias=bias)
        assert theirs.name == ours.name
        assert machine_code(ours) == machine_code(theirs)

    for text in (spec.read_text() + "# mine\n", spec.read_text().replace("24x5", "25x5"), "targets: []\n"):
        spec.write_text(text)
        with pytest.raises(SubtileError, match="remove it or name another"):
            lib.write_spec(spec)
        assert spec.read_text() == text


def test_nothing_is_made_during_a_capture(hip, own_cache, unverified):
    lib, stream = Library.open(device="hip"), hip.new("StreamCreate")
    x, w, out = map(hip.array, (X, W, np.zeros((5, 24), BF16)))
    hip.StreamBeginCapture(stream, 0)
    with pytest.raises(Unsupported, match="once before the capture"):
        lib.linear(x, w, out=out, stream=stream)
    hip.bindings.hipStreamEndCapture(stream)
    assert not lib.solutions
    lib.linear(x, w, out=out, stream=stream)
    hip.StreamSynchronize(stream)
    assert_exact(out.contents, product(X, W.T))


def test_without_a_toolchain_the_refusal_has_the_line_to_build(built, tmp_path, monkeypatch):
    monkeypatch.setenv("SUBTILE_LLVM", str(tmp_path))
    lib = Library.open(built, jit=True)
    check_a_call(lib)
    with pytest.raises(Unsupported, match="holds no LLVM") as raised:
        lib.linear(X, W, activation="silu", residual=np.zeros((5, 24), BF16))
    line = str(raised.value).splitlines()[-1]
    [wanted] = load_spec(f"targets: [gfx950]\nsolutions:\n{line}".encode(), "line.yaml").solutions
    assert wanted.epilogue.keys_in_use == {"activation": "silu", "residual": True}


def test_mistakes():
    for keys in ({}, {"target": "gfx1"}, {"target": "gfx950", "jit": "no"}):
        with pytest.raises(ValueError, match=r"need a target|True or False"):
            Library.open(**keys)
    with pytest.raises(Unsupported, match=r"no gfx90a kernel can be \{a: mxfp4"):
        Library.open(target="gfx90a").select(8, 8, 64, a="mxfp4")
    with pytest.raises(Unsupported, match="named 'gemm_x'"):
        on_demand().linear(X, W, solution="gemm_x")


CALL = """
import os, sys, numpy as np, subtile
if sys.argv[1] == "dies":
    from subtile.on_demand import cache
    write = cache.write_atomically
    cache.write_atomically = lambda path, data: (write(path, data), path.suffix and os.kill(os.getpid(), 9))
x = np.ones((3, 64), np.float16)
print(subtile.Library.open(target="gfx942").linear(x, x).sum(), "subtile.codegen" in sys.modules)
"""


@pytest.mark.slow
def test_after_a_kill_one_of_several_processes_makes_the_kernel(own_cache):
    assert subprocess.run([sys.executable, "-c", CALL, "dies"]).returncode == -signal.SIGKILL
    command = [sys.executable, "-c", CALL, "lives"]
    racing = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ) for _ in range(3)]
    assert sorted(x.communicate()[0] for x in racing) == ["576.0 False\n", "576.0 False\n", "576.0 True\n"]
