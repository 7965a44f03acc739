import ctypes
import json
import os
import struct
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest

from subtile.cli import main
from subtile.emulated_hip import Settings, library, library_folder, server
from subtile.emulated_hip.arena import Arena
from subtile.emulated_hip.errors import Status
from subtile.emulated_hip.products import PRODUCTS
from subtile.emulated_hip.replay import Replay
from subtile.emulated_hip.settings import ARENA_BYTES
from subtile.emulator import launch
from subtile.emulator.targets import TARGETS
from subtile.toolchain import build_code_object
from subtile.toolchain.native import compile_shared_library
from tests.emulated_hip.calls import TO_DEVICE, TO_HOST, Hip, start_gpu, word
from tests.support import bundle

# add(values, amount): each work-item adds `amount` to its own u32.
SOURCE = """
.amdgcn_target "amdgcn-amd-amdhsa--{target}"
.text
.globl add
.p2align 8
.type add,@function
add:
  s_load_dwordx2 s[4:5], s[0:1], 0
  s_load_dword s6, s[0:1], 8
  v_lshlrev_b32 v0, 2, v0
  s_waitcnt lgkmcnt(0)
  global_load_dword v1, v0, s[4:5]
  {wait}
  v_add_u32 v1, s6, v1
  global_store_dword v0, v1, s[4:5]
  s_endpgm
.rodata
.p2align 6
.amdhsa_kernel add
  .amdhsa_user_sgpr_kernarg_segment_ptr 1
  .amdhsa_next_free_vgpr 4
  .amdhsa_next_free_sgpr 8
  .amdhsa_accum_offset 4
.end_amdhsa_kernel
.amdgpu_metadata
amdhsa.version: [1, 2]
amdhsa.kernels:
- {{.name: add, .symbol: add.kd, .kernarg_segment_size: 12, .kernarg_segment_align: 8, .wavefront_size: 64,
   .group_segment_fixed_size: 0, .private_segment_fixed_size: 0, .sgpr_count: 8, .vgpr_count: 4,
   .max_flat_workgroup_size: 64,
   .args: [{{.offset: 0, .size: 8, .value_kind: global_buffer}},
           {{.offset: 8, .size: 4, .value_kind: by_value}}]}}
.end_amdgpu_metadata
"""
VALUES = np.arange(8, dtype=np.uint32)
OK = Status.Success


@cache
def code(target="gfx942", wait="s_waitcnt vmcnt(0)"):
    return build_code_object(SOURCE.format(target=target, wait=wait), target)


class Session(Hip):
    def __init__(self, folder, **settings):
        """The server writes to the standard error that it was started with."""
        self.errors, ours = folder / "errors", os.dup(2)
        with self.errors.open("a") as file:
            os.dup2(file.fileno(), 2)
            super().__init__(start_gpu(folder, Settings("gfx942", **settings)))
            os.dup2(ours, 2)

    def printed(self):
        text = self.errors.read_text()
        self.errors.write_text("")
        return text

    def function(self, image):
        return self.new("ModuleGetFunction", self.new("ModuleLoadData", image), b"add")

    def add(self, address, amount, stream=0, function=None, threads=8):
        values = np.array([address, amount], np.uint64)
        pointers = np.array([values.ctypes.data, values.ctypes.data + 8], np.uint64)
        function = function or self.function(code())
        return self.ModuleLaunchKernel(function, 1, 1, 1, threads, 1, 1, 0, stream, pointers, 0)


@pytest.fixture(scope="module")
def hip(tmp_path_factory):
    return Session(tmp_path_factory.mktemp("hip"), compute_units=38, memory=40 << 30)


@pytest.fixture(scope="module")
def deferred(tmp_path_factory):
    return Session(tmp_path_factory.mktemp("hip"), deferred=True)


def seen_from_the_host(address):
    return list((ctypes.c_uint32 * 8).from_address(address))


@pytest.mark.parametrize("is_bundled", [False, True])
def test_a_kernel_runs_on_allocated_memory(hip, is_bundled):
    image = bundle({"gfx942": code(), "gfx950": code("gfx950")}) if is_bundled else code()
    address = hip.upload(VALUES)
    assert hip.add(address + 4, 5, function=hip.function(image), threads=7) == OK
    assert hip.download(address, VALUES).tolist() == [0, *range(6, 13)]


def test_a_module_is_found_from_the_programs_present_folder(hip, tmp_path, monkeypatch):
    (tmp_path / "add.co").write_bytes(code())
    monkeypatch.chdir(tmp_path)
    module = hip.new("ModuleLoad", b"add.co")
    out = np.zeros(1, np.uint64)
    assert hip.ModuleGetFunction(out, module, b"add") == OK
    assert hip.ModuleGetFunction(out, module, b"other") == Status.NotFound
    assert hip.ModuleLoad(out, b"missing.co") == Status.FileNotFound


def test_code_for_another_gpu_or_none_is_refused(hip):
    out = np.zeros(1, np.uint64)
    assert hip.ModuleLoadData(out, code("gfx950")) == Status.NoBinaryForGpu
    assert "for gfx950, not gfx942" in hip.printed()
    assert hip.ModuleLoadData(out, b"x" * 64) == Status.InvalidImage


def test_a_programs_own_kernel_runs_from_its_fat_binary_even_if_built_for_a_sibling(hip):
    image = np.frombuffer(bundle({"gfx950": code("gfx950")}), np.uint8)
    wrapper, stub = np.array([0x1_4849_5046, image.ctypes.data, 0], np.uint64), 0xABC0
    handle = hip.library["__hipRegisterFatBinary"](word(wrapper))
    hip.library["__hipRegisterFunction"](word(handle), word(stub), b"add", b"add")
    values = np.array([hip.upload(VALUES), 3], np.uint64)
    pointers = np.array([values.ctypes.data, values.ctypes.data + 8], np.uint64)
    assert hip.LaunchKernel(stub, 1 << 32 | 1, 1, 1 << 32 | 8, 1, pointers, 0, 0) == OK
    assert (hip.download(int(values[0]), VALUES) == VALUES + 3).all()
    assert "that for gfx950 runs" in hip.printed()


def test_replay_emulates_only_a_launch_that_differs_in_its_arguments_or_memory():
    with tempfile.TemporaryFile() as file:
        file.truncate(ARENA_BYTES)
        arena = Arena(file.fileno(), 1 << 40, 1 << 20)
    replay, emulated = Replay(arena), []

    def add(amount, first, offset=0):
        memory = arena.allocations[address := arena.allocate(64)].view(np.uint32)
        memory[:] = first
        packed = struct.pack("<QI", address + offset, amount)

        def emulate(placed):
            emulated.append((amount, first, offset))
            return launch(code(), "add", (1, 1, 1), (8, 1, 1), [packed], placed=placed)

        replay.launch("add", packed, emulate)
        return memory[[0, 8]].tolist()

    results = [add(1, 5), add(2, 5), add(1, 6), add(1, 5, offset=4), add(1, 5)]
    assert results == [[6, 5], [7, 5], [7, 6], [5, 6], [6, 5]]
    assert len(emulated) == len(set(emulated)) == 4
    for _ in range(2):  # this result looks like an address, 257 << 32 | 257, so it is never reused
        add(1, 256)
    assert len(emulated) == 6


def test_a_fault_prints_the_report_and_fails_only_its_call(hip):
    address = hip.upload(VALUES)
    assert hip.add(address, 1, function=hip.function(code(wait=""))) == Status.LaunchFailure
    assert "v_add_u32" in hip.printed()
    assert hip.add(address, 1, threads=9) == Status.LaunchFailure
    assert "offset 32 in an array of 32 bytes" in hip.printed()
    assert (hip.GetLastError(), hip.GetLastError(), hip.add(address, 1)) == (Status.LaunchFailure, OK, OK)


def test_a_check_can_be_turned_off(tmp_path):
    hip = Session(tmp_path, unchecked=("wait",))
    assert hip.add(hip.upload(VALUES), 1, function=hip.function(code(wait=""))) == OK


def test_freed_and_unpinned_memory_are_out_of_a_kernels_reach(hip):
    address = hip.upload(VALUES)
    assert (hip.Free(address), hip.Free(address)) == (OK, Status.InvalidValue)
    hip.upload(VALUES)
    assert hip.add(address, 1) == hip.add(VALUES.ctypes.data, 1) == Status.LaunchFailure
    assert hip.add(hip.new("HostMalloc", 32, 0), 1) == OK


def test_copies_and_fills_stay_within_their_allocation(hip):
    address = hip.new("Malloc", 32)
    assert hip.download(address, VALUES).tolist() == [0xFFFF_FFFF] * 8
    assert hip.Memcpy(address + 4, VALUES, 32, TO_DEVICE) == hip.Memset(address, 0, 33) == Status.InvalidValue
    assert hip.Memcpy(np.zeros(8), VALUES, 32, TO_HOST) == Status.InvalidValue
    assert hip.MemsetD32(address + 4, 7, 2) == hip.Memset(address + 12, 0x101, 4) == OK
    assert hip.download(address, VALUES)[:5].tolist() == [0xFFFF_FFFF, 7, 7, 0x01010101, 0xFFFF_FFFF]


def test_a_large_fill_with_zeros_has_exact_ends(hip):
    like = np.empty(20_000, np.uint8)
    address = hip.new("Malloc", like.nbytes)
    assert hip.Memset(address + 3, 0, 19_990) == OK
    assert hip.download(address, like).tolist() == [255] * 3 + [0] * 19_990 + [255] * 7


def test_memory_runs_out_and_comes_back(hip):
    for _ in range(3):  # more than the arena's addresses in all
        address = hip.new("Malloc", 30 << 30)
        assert hip.Malloc(np.zeros(1), 30 << 30) == Status.OutOfMemory
        assert hip.Free(address) == OK


def test_an_unsupported_function_says_its_name(hip):
    assert hip.CreateTextureObject() == Status.NotSupported
    assert "hipCreateTextureObject" in hip.printed()
    assert set(server.HANDLERS) <= set(library.function_names())


def test_the_device_is_as_chosen_and_errors_belong_to_their_thread(hip):
    assert hip.new("DeviceGetAttribute", 63, 0xBAD << 32) == 38  # the upper half of an int is garbage
    hip.GetLastError()
    with ThreadPoolExecutor(1) as other:
        assert other.submit(hip.SetDevice, 1).result() == Status.InvalidDevice
        assert (hip.GetLastError(), other.submit(hip.GetLastError).result()) == (OK, Status.InvalidDevice)
    name = ctypes.CFUNCTYPE(ctypes.c_char_p, ctypes.c_int)(("hipGetErrorName", hip.library))
    assert (name(2), name(0)) == (b"hipErrorOutOfMemory", b"hipSuccess")


def test_every_target_of_the_emulator_is_a_gpu_and_rdna_counts_pairs_of_compute_units(use_gpu):
    assert PRODUCTS.keys() == TARGETS.keys()
    hip = use_gpu("gfx1100")
    assert [hip.new("DeviceGetAttribute", attribute, 0) for attribute in (63, 87)] == [48, 32]


def test_gfx1250_counts_single_compute_units_and_has_waves_of_32(use_gpu):
    hip = use_gpu("gfx1250")
    assert [hip.new("DeviceGetAttribute", attribute, 0) for attribute in (63, 87, 74)] == [256, 32, 327680]


def test_deferred_work_waits_for_its_stream_or_an_event(deferred):
    hip, address = deferred, deferred.upload(VALUES)
    first, second = (hip.new("StreamCreateWithFlags", 1) for _ in range(2))
    start, stop = hip.new("EventCreate"), hip.new("EventCreate")
    hip.EventRecord(start, first)
    hip.add(address, 1, first)
    hip.EventRecord(stop, first)
    hip.add(address, 10, first)
    milliseconds = np.zeros(1, np.float32)
    assert hip.EventElapsedTime(milliseconds, start, stop) == Status.NotReady
    assert hip.download(address, VALUES)[0] == 0, "the null stream does not wait for a non-blocking one"
    hip.StreamWaitEvent(second, stop, 0)
    hip.StreamSynchronize(second)
    assert seen_from_the_host(address)[0] == 1
    assert hip.EventElapsedTime(milliseconds, start, stop) == OK
    assert milliseconds[0] == pytest.approx(9e-6)
    hip.add(address, 100, hip.new("StreamCreate"))
    assert hip.download(address, VALUES)[0] == 101, "but it does for a blocking one"
    hip.DeviceSynchronize()
    assert seen_from_the_host(address)[0] == 111


def test_a_captured_graph_runs_only_when_launched(hip):
    address, stream, function = hip.upload(VALUES), hip.new("StreamCreate"), hip.function(code())
    assert hip.StreamBeginCapture(stream, 0) == hip.add(address, 2, stream, function) == OK
    assert hip.StreamSynchronize(stream) == hip.Malloc(np.zeros(1), 4) == Status.StreamCaptureUnsupported
    graph = np.zeros(1, np.uint64)
    assert hip.StreamEndCapture(stream, graph) == OK
    executable = hip.new("GraphInstantiateWithFlags", int(graph[0]), 0)
    for launches in range(3):
        assert seen_from_the_host(address)[0] == 2 * launches
        assert hip.GraphLaunch(executable, stream) == OK


def run(*words):
    return subprocess.run([sys.executable, "-m", "subtile", "run", *words], capture_output=True, text=True)


def test_the_command_gives_the_programs_status_and_a_trace(tmp_path):
    program = "import ctypes, sys; sys.exit(ctypes.CDLL('libamdhip64.so.7').hipSetDevice(int(sys.argv[2])))"
    flags = ["--target=gfx950:xnack-", "--trace", tmp_path / "it's a $trace"]
    done = run(*flags, "--", sys.executable, "-c", program, "--", "5")
    assert (done.returncode, done.stderr) == (Status.InvalidDevice, "")
    assert json.loads(flags[2].read_text()) == {"function": "hipSetDevice", "result": 101}


CARELESS = """
import ctypes, sys
hip, address, values = ctypes.CDLL("libamdhip64.so.7"), ctypes.c_void_p(), (ctypes.c_uint32 * 8)()
statuses = [hip.hipMalloc(ctypes.byref(address), ctypes.c_size_t(size)) for size in (1 << 30, 32)]
sys.exit(any(statuses) or hip.hipMemcpyDtoH(values, address, ctypes.c_size_t(32)))
"""


def test_the_command_reports_leaks_and_unwritten_memory_even_in_4_gb_of_address_space():
    def errors(*flags):
        command = [
            sys.executable,
            "-m",
            "subtile",
            "run",
            "--target=gfx942",
            *flags,
            sys.executable,
            "-c",
            CARELESS,
        ]
        limited = ["sh", "-c", 'ulimit -v 4000000 && exec "$@"', "sh", *command]
        return subprocess.run(limited, capture_output=True, text=True, check=True).stderr.splitlines()

    unwritten, leak = errors()
    assert unwritten == "subtile run: unwritten: a copy to the host reads 32 bytes that nothing has written"
    assert leak.endswith("1073741856 bytes that it never freed, in allocations of 1073741824, 32")
    assert errors("--unchecked=leak", "--unchecked=unwritten") == []


def test_a_kernels_read_of_unwritten_memory_is_reported_and_fails_nothing(tmp_path):
    hip = Session(tmp_path, reports=("unwritten",))
    half, copy, cleared, poked = (hip.new("Malloc", 32) for _ in range(4))
    hip.Memcpy(half, VALUES, 16, TO_DEVICE)
    hip.MemcpyDtoD(copy, half, 32)
    hip.Memset(cleared, 0xFF, 32)
    ctypes.memset(poked, 1, 32)
    for address in (cleared, poked, hip.upload(VALUES), hip.new("MallocManaged", 32, 1)):
        assert hip.add(address, 0) == OK
    assert hip.add(copy, 1, threads=4) == OK
    assert hip.printed() == ""
    assert hip.add(copy, 1) == OK
    assert "lane 4 reads global memory that nothing has written: offset 16 in an array of 32" in hip.printed()
    assert hip.download(copy, VALUES).tolist() == [2, 3, 4, 5, 0, 0, 0, 0]


def test_hip_python_finds_the_emulated_gpu():
    pytest.importorskip("hip")
    program = "from hip import hip; print(hip.hipGetDeviceCount()[1], hip.hipMalloc(8)[0].name)"
    assert run("--target=gfx942", sys.executable, "-c", program).stdout == "1 hipSuccess\n"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--target=gfx1", "true"], "unknown target"),
        (["--target=gfx942", "--"], "name a program"),
        (["--target=gfx942", "--compute-units=0", "true"], "from 1 to"),
    ],
)
def test_a_bad_command_line_is_explained(capsys, words, message):
    assert main(["run", *words]) == 1
    assert message in capsys.readouterr().err


def test_a_missing_program_is_named():
    done = run("--target=gfx942", "--", "./absent")
    assert (done.returncode, done.stderr) == (1, "error: cannot run './absent': No such file or directory\n")


def test_the_library_compiles_to_the_same_bytes_elsewhere(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    again = compile_shared_library(library.sources(), library.SONAME, ["-Wl,--version-script=versions"])
    assert again == (library_folder() / library.SONAME).read_bytes()
