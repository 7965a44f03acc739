"""What a C program sees: choices, workspaces, and a message for each mistake."""

import ctypes.util
import os
import shutil
import struct
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from subtile.base.formula import Formula
from subtile.c_runtime.library import SONAME, compiler_inputs
from subtile.contract.kernel import Tiling
from subtile.index import INDEX_FILE, digest, read_index
from subtile.runtime.call import Call, DeviceMemory, Tensor, launches
from subtile.toolchain.native import compile_shared_library
from tests.c_runtime.binding import (
    HIP_ERROR,
    INVALID_ARGUMENT,
    INVALID_LIBRARY,
    SCRATCH,
    UNSUPPORTED,
    Failure,
    call_of,
    write_library,
)
from tests.c_runtime.test_agreement import assert_same_launches
from tests.runtime.null_hip import build_null_hip
from tests.synthetic import entry, write_index

PLAIN = "a=bf16 b=bf16 d=bf16 layout=TN"
FUSED = f"{PLAIN} bias=f32 activation=clamp"
U4, GROUPS = PLAIN.replace("a=bf16", "a=u4"), {"pointers": {"groups_a": 1}}
GRADIENTS = "a=bf16 b=bf16 d=f16 layout=TN gradient=true bias_gradient=d"
BOUNDS = {"activation_alpha": 0, "activation_beta": 6}
_TILED = entry(tiled_b=True)
ENTRIES = {
    "plain": entry(),
    "split": entry((32, 32, 64), split_k=8),
    "fused": entry(bias="any", activation="any", amax=True),
    "own": entry(d="f32", fragments=(("operation", "x.py:f"),), own_arguments=(("cap", "scalar", "f32"),)),
    "outputs": entry(
        d="f32",
        fragments=(("operation", "x.py:g"),),
        own_arguments=(("seed", "scalar", "i32"), ("table", 16, "f32")),
        own_outputs=(("sums", "n", "f32", "sum"), ("most", "m", "f16", "max"), ("copy", "matrix", "f16", "")),
    ),
    "tiled": _TILED._replace(info=_TILED.info._replace(tiling_b=Tiling(16, 4, 8))),
    "integer": entry(a="i8", d="i32", k_multiple=16),
    "strided mx": entry(a="mxfp6", b="mxfp4", layout="NT", k_multiple=32),
    "pointers": entry(pointer_array=True),
    "u4": entry(a="u4", b="bf16"),
    "gradients": entry(d="f16", gradient=True, activation="gelu", aux="f16", bias="any", bias_gradient="d"),
}


def named(key, words=PLAIN):
    return f"{words} solution={ENTRIES[key].name}"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_library(tmp_path_factory.mktemp("c") / "my lib/gfx950", list(ENTRIES.values())).parent


@pytest.fixture
def library(runtime, folder):
    with runtime.opened(folder) as opened:
        yield opened
    assert runtime.gpu.modules == 0


def refusal(status, words, action, *arguments, **keys):
    with pytest.raises(Failure, match=words) as failure:
        action(*arguments, **keys)
    assert failure.value.status == status


def test_split_k_is_two_launches_on_the_callers_stream_and_workspace(runtime, library):
    gemm, call = runtime.gemm(library, named("split").replace(" ", ",\r\n\t")), call_of(64, 32, 4096)
    choice = runtime.select(gemm, call)
    assert (choice.scratch_bytes, choice.zeros_bytes) == (2 * 8 * 32 * 32 * 4, 0)
    first, second = runtime.launch(gemm, call, stream=77)
    assert (first.kernel, first.workgroups, first.stream) == (ENTRIES["split"].name, 16, 77)
    assert (second.kernel, second.workgroups, second.stream) == (f"{first.kernel}_reduce", 2, 77)
    assert SCRATCH.to_bytes(8, "little") in first.arguments
    assert runtime.gpu.modules == 1
    for workspace, words in (
        ((), "needs 65536 bytes of `scratch` in the workspace, which has 0"),
        ((SCRATCH, 65535, 0, 0), "which has 65535"),
        ((SCRATCH + 4, 65536, 0, 0), "aligned"),
    ):
        refusal(INVALID_ARGUMENT, words, runtime.launch, gemm, call, workspace)
        assert runtime.recorded() == []


def test_arrays_of_pointers_are_passed_as_they_are_and_have_no_strides(runtime, library):
    gemm = runtime.gemm(library, f"{PLAIN} pointer_array=true")
    arrays = {"a": (0xA00, 8, 0), "b": (0xB00, 8, 0), "d": (0xD00, 8, 0)}
    [launch] = runtime.launch(gemm, call_of(8, 8, 8, 5, **arrays))
    assert (launch.kernel, launch.workgroups) == (ENTRIES["pointers"].name, 5)
    assert struct.unpack_from("<I28x4Q", launch.arguments) == (3 << 30 | 1, 0xD00, 0, 0xA00, 0xB00)
    assert launch.arguments[104:] == bytes(32)
    refusal(INVALID_ARGUMENT, "`batch_stride_a` must be 0", runtime.launch, gemm, call_of(8, 8, 8, 5))


def test_the_workspace_is_known_before_the_pointers(runtime, library):
    assert runtime.select(runtime.gemm(library, f"{PLAIN} amax=true"), call_of(8, 8, 8)).zeros_bytes == 8
    assert runtime.select(runtime.gemm(library, FUSED), call_of(8, 8, 8)).zeros_bytes == 0


def test_an_empty_result_launches_nothing_and_needs_no_pointers(runtime, library):
    null = dict.fromkeys("abd", (0, 0, 0))
    assert runtime.launch(runtime.gemm(library, PLAIN), call_of(0, 8, 8, **null)) == []


def test_a_tiled_b_is_described_and_its_padding_checked(runtime, library):
    gemm, call = runtime.gemm(library, f"{PLAIN} tiled_b=true"), call_of(8, 8, 40, b=(1, 96, 0))
    assert [runtime.query(gemm, call, f"tiling_b.{x}") for x in Tiling._fields] == [16, 4, 8]
    refusal(INVALID_ARGUMENT, "has no `speed`", runtime.query, gemm, call, "speed")
    refusal(INVALID_ARGUMENT, "must be 64, which is K padded", runtime.launch, gemm, call)


def test_packed_inputs_with_k_strided_need_strides_of_whole_bytes(runtime, library):
    gemm = runtime.gemm(library, "a=mxfp6 b=mxfp4 d=bf16 layout=NT")
    scales = {"pointers": {"mx_a": 1, "mx_b": 1}, "numbers": {"ld_mx_a": 8, "ld_mx_b": 8}}
    [launch] = runtime.launch(gemm, call_of(7, 5, 64, a=(1, 8, 0), b=(1, 6, 0), **scales))
    assert launch.kernel == ENTRIES["strided mx"].name
    for a, b, words in (
        ((1, 10, 0), (1, 6, 0), "`ld_a` is 10, but must be whole bytes: a multiple of 4"),
        ((1, 8, 0), (1, 6, 385), "`batch_stride_b` is 385, but must be whole bytes: a multiple of 2"),
    ):
        refusal(INVALID_ARGUMENT, words, runtime.launch, gemm, call_of(7, 5, 64, 2, a=a, b=b, **scales))


def test_a_users_operation_runs_by_name_with_its_arguments(runtime, library):
    words = PLAIN.replace("d=bf16", "d=f32")
    refusal(UNSUPPORTED, "only by name", runtime.gemm, library, words)
    gemm = runtime.gemm(library, named("own", words))
    refusal(INVALID_ARGUMENT, "needs `own_cap`", runtime.launch, gemm, call_of(8, 8, 8))
    [launch] = runtime.launch(gemm, call_of(8, 8, 8, numbers={"own_cap": 2.5}))
    assert launch.arguments.endswith(struct.pack("<f", 2.5))


def test_an_operation_with_outputs_is_launched_as_python_does(runtime, library):
    gemm = runtime.gemm(library, named("outputs", PLAIN.replace("d=bf16", "d=f32")))
    pointers = {"own_table": 0x100, "own_sums": 0x200, "own_most": 0x300, "own_copy": 0x400}
    strides = {"batch_stride_own_sums": 70, "batch_stride_own_most": 300, "batch_stride_own_copy": 21000}
    numbers = {"own_seed": -5, "ld_own_copy": 300, **strides}
    call = call_of(300, 70, 64, 2, pointers=pointers, numbers=numbers)
    given = {"a": (0xA00, 64, 19200), "b": (0xB00, 64, 4480), "d": (0xD00, 300, 21000)}
    given |= {name: (at, 0, numbers.get(f"batch_stride_{name}", 0)) for name, at in pointers.items()}
    tensors = {name: Tensor(DeviceMemory(at), *rest) for name, (at, *rest) in given.items()}
    python = Call(300, 70, 64, 2, 1, 0, tensors | {"c": Tensor(None, 300)}, numbers=numbers)
    expected = launches(ENTRIES["outputs"].info, python)
    assert len(expected) == 2
    assert_same_launches(runtime.launch(gemm, call), expected, runtime.select(gemm, call))
    for name in strides:
        call = call_of(300, 70, 64, 2, pointers=pointers, numbers=numbers | {name: 0})
        refusal(INVALID_ARGUMENT, f"`{name}` is 0", runtime.launch, gemm, call)


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("", INVALID_ARGUMENT, "lacks `a=`"),
        (f"{PLAIN} relu", INVALID_ARGUMENT, "has `relu`, where it needs `key=value`"),
        (f"{PLAIN} bias=", INVALID_ARGUMENT, "needs `key=value`"),
        (f"{PLAIN} sparse=true", INVALID_ARGUMENT, "knows no key `sparse`"),
        (f"{PLAIN} a=f16", INVALID_ARGUMENT, "`a` twice"),
        (PLAIN.replace("a=bf16", "a=%s%n"), UNSUPPORTED, "`a=%s%n .*none has those types"),
        (f"{PLAIN} activation=tanh", UNSUPPORTED, "`activation` must be none"),
        (PLAIN.replace("TN", "NN"), UNSUPPORTED, "`layout` must be TN"),
        (f"{GRADIENTS} activation=gelu aux=f16", UNSUPPORTED, "`bias` must be f32 or"),
        (f"{GRADIENTS} activation=gelu bias=f16", UNSUPPORTED, "`aux` must be f16"),
        (f"{PLAIN} solution=other", UNSUPPORTED, "and that name"),
        (named("plain", FUSED), UNSUPPORTED, "`bias` must be none"),
    ],
)
def test_a_type_that_is_mistaken_or_not_served(runtime, library, words, status, message):
    refusal(status, message, runtime.gemm, library, words)


@pytest.mark.parametrize(
    ("words", "keys", "status", "message"),
    [
        (PLAIN, {"batch": 0}, INVALID_ARGUMENT, "`batch` is 0, but must be at least 1"),
        (PLAIN, {"a": (1, -8, 0)}, INVALID_ARGUMENT, "`ld_a` is -8"),
        (PLAIN, {"a": (1, 7, 0)}, INVALID_ARGUMENT, "`ld_a` is 7, but must be at least 32"),
        (PLAIN, {"b": (0, 32, 0)}, INVALID_ARGUMENT, "`b` is null"),
        (PLAIN, {"beta": 1}, INVALID_ARGUMENT, "`c` is null"),
        (PLAIN, {"batch": 2, "d": (1, 8, 0)}, INVALID_ARGUMENT, "would overlap"),
        (PLAIN, {"a": (1, 32, 1 << 32)}, UNSUPPORTED, "`batch_stride_a` is 4294967296"),
        (PLAIN, {"a": (1, 1 << 30, 0)}, UNSUPPORTED, "leading dimension of A, 1073741824, is over"),
        (PLAIN, {"batch": 1 << 40}, UNSUPPORTED, "too large"),
        (named("plain"), {"pointers": {"bias": 1}}, INVALID_ARGUMENT, "takes no pointer `bias`"),
        (named("fused"), {"pointers": {"bias": 1}}, INVALID_ARGUMENT, "the type leaves `bias` off"),
        (named("fused"), {"numbers": {"activation": 5}}, INVALID_ARGUMENT, "takes no number `activation`"),
        (named("split"), {"pointers": {"workspace": 16}}, INVALID_ARGUMENT, "takes no pointer"),
        (PLAIN, {"numbers": {"alpha": 2}}, INVALID_ARGUMENT, "takes no number `alpha`"),
        (U4, {}, INVALID_ARGUMENT, "`groups_a` is null"),
        (U4, GROUPS | {"numbers": {"ld_groups_a": 1, "group_shift": 4}}, INVALID_ARGUMENT, "from 5 to 31"),
        (
            f"{U4} large_groups=true",
            GROUPS | {"numbers": {"ld_groups_a": 1, "group_shift": 6}},
            INVALID_ARGUMENT,
            "from 7",
        ),
        (f"{GRADIENTS} activation=gelu aux=f16 bias=f16", {}, INVALID_ARGUMENT, "`aux` is null"),
        (FUSED, {}, INVALID_ARGUMENT, "a clamp needs its bounds"),
        (FUSED, {"numbers": BOUNDS | {"bias": 1}}, INVALID_ARGUMENT, "takes no number `bias`"),
        (FUSED, {"numbers": {"bias": 0}, "pointers": {"bias": 1}}, INVALID_ARGUMENT, "given twice"),
        ("a=i8 b=i8 d=i32 layout=TN", {"alpha": 0.5}, UNSUPPORTED, "`alpha` is 0.5, but must be a whole"),
        ("a=i8 b=i8 d=i32 layout=TN", {"alpha": float("nan")}, UNSUPPORTED, "must be a whole"),
    ],
)
def test_a_call_that_is_mistaken_or_too_large_launches_nothing(
    runtime, library, words, keys, status, message
):
    gemm, workspace = runtime.gemm(library, words), (SCRATCH, 1 << 30, 0, 0)
    refusal(status, message, runtime.launch, gemm, call_of(8, 8, 32, **keys), workspace)
    assert runtime.recorded() == []


@pytest.mark.parametrize(
    ("function", "count"),
    [("open", 2), ("open_for", 4), ("gemm_create", 3), ("select", 3), ("query", 4), ("launch", 4)],
)
def test_null_handles_are_errors(runtime, function, count):
    refusal(INVALID_ARGUMENT, "must not be null", runtime, function, *[None] * count)


def test_hips_errors_and_a_change_of_gpu(runtime, library):
    gemm, call = runtime.gemm(library, PLAIN), call_of(8, 8, 8)
    runtime.gpu.fails = 1
    refusal(HIP_ERROR, "hipModuleLaunchKernel failed with hipErrorInvalidValue", runtime.launch, gemm, call)
    assert not runtime.gpu.last_error, "the program's next check would find it"
    runtime.gpu.device = 3
    refusal(HIP_ERROR, "opened on GPU 0, but GPU 3 is now current", runtime.launch, gemm, call)


def test_threads_that_share_a_stream_and_its_workspace_take_turns(runtime, library):
    gemm, runtime.gpu.pause = runtime.gemm(library, named("split")), 2000
    with ThreadPoolExecutor(2) as threads:
        launched = list(threads.map(lambda _: runtime.launch(gemm, call_of(64, 32, 4096)), range(8)))
    assert {len(each) for each in launched} == {2} and not runtime.gpu.interleaved


def test_xf32_serves_only_a_type_that_asks_for_it(runtime, tmp_path):
    with runtime.opened(write_library(tmp_path, [fast := entry(a="xf32", d="f32")])) as library:
        for words in ("", f"solution={fast.name}"):
            refusal(
                UNSUPPORTED, "none has those", runtime.gemm, library, f"a=f32 b=f32 d=f32 layout=TN {words}"
            )
        gemm = runtime.gemm(library, "a=xf32 b=xf32 d=f32 layout=TN")
        assert runtime.select(gemm, call_of(8, 8, 8)).solution.decode() == fast.name


def test_without_a_gpu_it_selects_and_does_not_launch(runtime, folder):
    with runtime.opened(folder / "gfx950", compute_units=0, gpu=False) as library:
        gemm, call = runtime.gemm(library, PLAIN), call_of(32, 32, 65536)
        assert runtime.select(gemm, call).solution.decode() == ENTRIES["split"].name
        refusal(INVALID_ARGUMENT, "has no GPU", runtime.launch, gemm, call)


def open_and_close(runtime, *arguments):
    with runtime.opened(*arguments):
        pass


def test_folders_that_are_not_this_gpus(runtime, folder, tmp_path):
    refusal(INVALID_LIBRARY, "cannot open .*absent: No such", open_and_close, runtime, tmp_path / "absent")
    refusal(INVALID_LIBRARY, "no library for gfx942", open_and_close, runtime, folder, "gfx942")
    refusal(INVALID_LIBRARY, "for gfx950, not gfx942", open_and_close, runtime, folder / "gfx950", "gfx942")
    os.mkfifo(tmp_path / INDEX_FILE)
    refusal(INVALID_LIBRARY, "not a file", open_and_close, runtime, tmp_path)


def test_indexes_of_other_releases(runtime, folder, tmp_path):
    write_index(tmp_path, "gfx950", ENTRIES.values())
    refusal(INVALID_LIBRARY, "from before the C runtime", open_and_close, runtime, tmp_path)
    without = list(read_index(tmp_path))
    assert sorted(read_index(folder / "gfx950"), key=str) == sorted(without, key=str)
    data = (folder / "gfx950" / INDEX_FILE).read_bytes()
    content = data[16:-12] + struct.pack("<I", 3) + data[-8:]
    for newer in (data[:8] + b"\2" + data[9:], data[:12] + struct.pack("<I", zlib.crc32(content)) + content):
        (tmp_path / INDEX_FILE).write_bytes(newer)
        refusal(INVALID_LIBRARY, "newer subtile", open_and_close, runtime, tmp_path)


def test_a_damaged_or_cut_index_is_refused(runtime, folder, tmp_path):
    data = (folder / "gfx950" / INDEX_FILE).read_bytes()
    for place in [*range(48), *range(48, len(data), 211), *range(len(data) - 30, len(data))]:
        for damaged in (data[:place], data[:place] + bytes([data[place] ^ 0x41]) + data[place + 1 :]):
            (tmp_path / INDEX_FILE).write_bytes(damaged)
            refusal(INVALID_LIBRARY, INDEX_FILE, open_and_close, runtime, tmp_path)


def test_a_code_object_is_checked_before_it_is_loaded_and_may_be_mended(runtime, folder, tmp_path):
    copy = shutil.copytree(folder / "gfx950", tmp_path / "copy")
    with runtime.opened(copy) as library:
        gemm, call = runtime.gemm(library, PLAIN), call_of(8, 8, 8)
        (copy / "kernels.co").unlink()
        refusal(INVALID_LIBRARY, r"cannot read .*kernels\.co", runtime.launch, gemm, call)
        (copy / "kernels.co").write_bytes(b"other")
        refusal(INVALID_LIBRARY, "from another build", runtime.launch, gemm, call)
        assert runtime.gpu.modules == 0
        (copy / "kernels.co").write_bytes(b"kernels.co")
        assert runtime.launch(gemm, call)


def test_digests_agree_at_every_kind_of_padding(runtime, tmp_path):
    files = {16 * (i + 1): "x" * size for i, size in enumerate([1, 55, 56, 63, 64, 65, 119, 120, 128, 200])}
    entries = [entry((side, 16, 64), file=file) for side, file in files.items()]
    assert entries[1].digest == digest(b"x" * 55)
    with runtime.opened(write_library(tmp_path, entries)) as library:
        for each in entries:
            assert runtime.launch(runtime.gemm(library, f"{PLAIN} solution={each.name}"), call_of(8, 8, 8))


_OPEN = """
import ctypes, sys
runtime, folder, *loaded = sys.argv[1:]
hips = [ctypes.CDLL(path) for path in loaded]
runtime = ctypes.CDLL(runtime)
runtime.subtile_last_error.restype = ctypes.c_char_p
runtime.subtile_open(folder.encode(), ctypes.byref(ctypes.c_void_p()))
mapped = {line.split()[-1] for line in open("/proc/self/maps") if "amdhip" in line}
print(runtime.subtile_last_error().decode(), *mapped)
"""


def test_it_binds_to_the_hip_that_the_process_has_and_else_to_rocms(prefix, folder, tmp_path):
    own = build_null_hip(tmp_path / "torch/lib")
    rocms = shutil.copytree(own.parent, tmp_path / "rocm/lib") / own.name

    def outcome(*loaded):
        command = [sys.executable, "-I", "-S", "-c", _OPEN, prefix / "lib" / SONAME, folder, *loaded]
        return subprocess.check_output(command, env={"ROCM_PATH": tmp_path / "rocm"}, text=True).strip()

    assert outcome(own) == str(own)
    assert "several HIP runtimes" in outcome(own, rocms)
    if not ctypes.util.find_library("amdhip64"):  # the loader's path comes first
        assert outcome() == str(rocms)


def test_a_rule_that_branches_on_a_size_is_never_traced_one_way():
    with pytest.raises(TypeError, match="cannot branch"):
        max(Formula().number("m"), 1)


@pytest.mark.slow
def test_compiling_again_elsewhere_gives_the_same_bytes(prefix, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    assert compile_shared_library(*compiler_inputs()) == (prefix / "lib" / SONAME).read_bytes()
