"""The packaged `libsubtile.so` through ctypes, on a HIP that records its launches."""

import ctypes
import os
from contextlib import contextmanager
from ctypes import (
    POINTER,
    Structure,
    byref,
    c_char,
    c_char_p,
    c_double,
    c_int,
    c_int64,
    c_size_t,
    c_uint,
    c_void_p,
)
from pathlib import Path
from typing import NamedTuple

from subtile.c_runtime.library import SONAME, development_files, runtime_files
from subtile.c_runtime.tables import encode_for_both, join_for_both
from subtile.index import INDEX_FILE, digest
from subtile.index.writer import table_key
from subtile.toolchain.native import compile_shared_library

HERE = Path(__file__).parent
INVALID_ARGUMENT, UNSUPPORTED, INVALID_LIBRARY, HIP_ERROR = 1, 2, 3, 4
SCRATCH, ZEROS = 1 << 60, 1 << 61  # addresses


def _structure(**fields):
    return type("Structure", (Structure,), {"_fields_": list(fields.items())})


Matrix = _structure(pointer=c_void_p, ld=c_int64, batch_stride=c_int64)
Argument = _structure(name=c_char_p, pointer=c_void_p, number=c_double)
Call = _structure(
    **dict.fromkeys(("m", "n", "k", "batch"), c_int64),
    **dict.fromkeys(("alpha", "beta"), c_double),
    **dict.fromkeys("abcd", Matrix),
    more=POINTER(Argument),
    more_count=c_size_t,
)
Choice = _structure(solution=c_char_p, scratch_bytes=c_size_t, zeros_bytes=c_size_t)
Workspace = _structure(scratch=c_void_p, scratch_bytes=c_size_t, zeros=c_void_p, zeros_bytes=c_size_t)
_Gpu = _structure(
    target=c_char * 32,
    **dict.fromkeys(
        ("compute_units", "device", "fails", "modules", "last_error", "pause", "interleaved"), c_int
    ),
)
_Launch = _structure(
    kernel=c_char_p,
    stream=c_size_t,
    workgroups=c_uint,
    threads=c_uint,
    size=c_size_t,
    packed=ctypes.c_ubyte * 1024,
    rows=c_uint * 2,
)
_Recording = _structure(count=c_size_t, launches=_Launch * 8)


class Launch(NamedTuple):
    kernel: str
    workgroups: int
    threads: int
    arguments: bytes
    stream: int = 0
    rows: tuple[int, int] = (1, 1)


class Failure(Exception):
    def __init__(self, status, message):
        super().__init__(message)
        self.status = status


def install(prefix):
    for name, content in (runtime_files() | development_files()).items():
        Path(prefix, name).parent.mkdir(parents=True, exist_ok=True)
        path = Path(prefix, name)
        path.symlink_to(SONAME) if content == SONAME else path.write_bytes(content)
    return Path(prefix)


def write_library(folder, entries, rows_per_table=1000):
    """An index for both runtimes. Each code object holds its own name, and no kernel."""
    folder.mkdir(parents=True, exist_ok=True)
    files = {entry.code_object: entry.code_object.encode() for entry in entries}
    for name, content in files.items():
        (folder / name).write_bytes(content)
    groups = {}
    for entry in entries:
        groups.setdefault(table_key(entry.info.solution), []).append(entry)
    tables = [
        encode_for_both(group[first : first + rows_per_table])
        for _, group in sorted(groups.items())
        for first in range(0, len(group), rows_per_table)
    ]
    digests = {name: digest(content) for name, content in files.items()}
    (folder / INDEX_FILE).write_bytes(join_for_both(entries[0].info.solution.target, digests, tables))
    return folder


def call_of(m, n, k, batch=1, alpha=1, beta=0, pointers=None, numbers=None, **matrices):
    """By default dense and TN."""
    dense = {"a": (0xA00, k, m * k), "b": (0xB00, k, n * k), "c": (0, m, 0), "d": (0xD00, m, m * n)}
    more = [(name.encode(), address, 0) for name, address in (pointers or {}).items()]
    more += [(name.encode(), 0, number) for name, number in (numbers or {}).items()]
    return Call(
        m, n, k, batch, alpha, beta, *(dense | matrices).values(), (Argument * len(more))(*more), len(more)
    )


class Runtime:
    def __init__(self, prefix):
        """The recorder loads the runtime, which so finds it before any HIP that another test has loaded."""
        sources = {name: (HERE / name).read_text() for name in ("recording_hip.c", "recording_hip.h")}
        flags = "-Wl,--no-as-needed", f"-L{prefix}/lib", "-lsubtile", "-Wl,-rpath,$ORIGIN"
        (prefix / "lib/recorder.so").write_bytes(compile_shared_library(sources, "recorder.so", flags))
        self._shared = shared = ctypes.CDLL(str(prefix / "lib/recorder.so"), os.RTLD_DEEPBIND)
        shared.subtile_last_error.restype, shared.this_recording.restype = c_char_p, POINTER(_Recording)
        self.gpu = _Gpu.in_dll(shared, "recorded_gpu")
        self._gemms = {}

    def __call__(self, function, *arguments):
        if status := getattr(self._shared, f"subtile_{function}")(*arguments):
            raise Failure(status, self._shared.subtile_last_error().decode())

    @contextmanager
    def opened(self, folder, target="gfx950", compute_units=256, *, gpu=True):
        self.gpu.target, self.gpu.compute_units = f"{target}:xnack-".encode(), compute_units
        self.gpu.device = self.gpu.fails = self.gpu.pause = 0
        library = c_void_p()
        if gpu:
            self("open", bytes(folder), byref(library))
        else:
            self("open_for", bytes(folder), target.encode(), compute_units, byref(library))
        self._gemms[library.value] = []
        try:
            yield library
        finally:
            for gemm in self._gemms.pop(library.value):
                self._shared.subtile_gemm_destroy(gemm)
            self._shared.subtile_close(library)

    def gemm(self, library, words):
        self("gemm_create", library, words.encode(), byref(gemm := c_void_p()))
        self._gemms[library.value].append(gemm)
        return gemm

    def select(self, gemm, call):
        self("select", gemm, byref(call), byref(choice := Choice()))
        return choice

    def query(self, gemm, call, name):
        self("query", gemm, byref(call), name.encode(), byref(value := c_double()))
        return value.value

    def launch(self, gemm, call, workspace=None, stream=0):
        """By default with just the workspace that selection asks for."""
        if workspace is None:
            choice = self.select(gemm, call)
            workspace = SCRATCH, choice.scratch_bytes, ZEROS, choice.zeros_bytes
        self._shared.this_recording().contents.count = 0
        self(
            "launch", gemm, byref(call), byref(Workspace(*workspace)) if workspace else None, c_void_p(stream)
        )
        return self.recorded()

    def recorded(self):
        recording = self._shared.this_recording().contents
        return [
            Launch(
                x.kernel.decode(), x.workgroups, x.threads, bytes(x.packed)[: x.size], x.stream, (*x.rows,)
            )
            for x in recording.launches[: recording.count]
        ]
