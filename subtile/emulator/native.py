"""Loads the core, which is the C in core/, and mirrors the structures that it shares with Python."""

import ctypes
import enum
import functools
import itertools
from collections.abc import Callable, Iterator
from ctypes import c_char, c_char_p, c_int32, c_int64, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any

from subtile.base.errors import SubtileError
from subtile.toolchain.native import load_library

# Without contraction, the compiler fuses no multiply and add that the source keeps apart.
FLAGS = (
    "-ffp-contract=off",
    "-fno-math-errno",
    "-fno-trapping-math",
    "-fopenmp-simd",
    "-fno-unroll-loops",
    "-Wno-pass-failed",  # a few loops call the C library, and cannot use vectors
    "-lm",
)
MOST_COUNTERS = 8
CHECK_BITS = (
    "wait",
    "race",
    "coherence",
    "uninitialised",
    "bounds",
    "uncertain",
    "soffset-range",
    "bug",
    "lds-read-range",
)


class Stop(enum.IntEnum):
    """Why `machine_run` has returned."""

    DONE = 1
    FAULT = 2
    NEEDS_EDGE = 3
    BREAKPOINT = 4
    PAUSE = 5
    BETWEEN = 6
    OUT_OF_MEMORY = 7
    GAVE_UP = 8


class OriginKind(enum.IntEnum):
    """Where uninitialised bits came from."""

    REGISTER = 0
    LANE = 1
    HALF = 2
    LDS = 3
    SCRATCH = 4
    ARGUMENT = 5
    DISPATCH = 6


def _fields(*groups: tuple[Any, str]) -> list[tuple[str, Any]]:
    return [(name, kind) for kind, names in groups for name in names.split()]


class KernelFacts(ctypes.Structure):
    _fields_ = _fields(
        (c_uint32, "wave_size vgprs agprs scratch_bytes mode work_item_axes"),
        (c_uint32 * MOST_COUNTERS, "counter_limits"),
        (c_uint32, "load_counter store_counter lds_counter scalar_counter"),
        (c_uint32 * 4, "route_counters"),
        (c_uint32, "route_count lds_dma_address_bits"),
        (c_uint32, "descriptors soffset_is_in_range_check loads_write_in_order"),
        (c_uint32, "has_several_l2s barrier_orders_stores spans_two_units"),
        (c_uint64, "entry_address"),
    )


class LaunchFacts(ctypes.Structure):
    _fields_ = _fields(
        (KernelFacts, "kernel"),
        (c_void_p, "root regions"),
        (c_char_p, "scalars chosen"),
        (c_void_p, "undeclared"),
        (c_uint64, "region_count scalar_count workgroups resident max_steps"),
        (c_uint64, "arguments argument_bytes first_address watched"),
        (c_uint32 * 3, "grid block"),
        (c_uint32, "is_descending lds_bytes checks is_traced"),
    )


class Buffer(ctypes.Structure):
    _fields_ = _fields((c_void_p, "bytes"), (c_uint64, "size capacity"))


class RawFault(ctypes.Structure):
    _fields_ = _fields(
        (c_uint64, "wave"), (c_int32, "instruction earlier"), (c_char * 16, "kind"), (c_char * 320, "cause")
    )


class Report(ctypes.Structure):
    _fields_ = _fields(
        (c_uint64, "executed dispatched wave"),
        (c_int64, "address"),
        (c_uint32, "node issue_mode"),
        (c_void_p, "scalars vectors lds"),
        (Buffer, "steps accesses"),
        (RawFault, "fault unwritten_read watched_store"),
    )


# Each function's result, then its parameters.
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "executor_names": (c_char_p,),
    **dict.fromkeys(("scalar_opcode", "vector_opcode", "atomic_opcode"), (c_char_p, c_uint32)),
    "program_new": (c_void_p, c_uint32),
    "program_free": (None, c_void_p),
    "program_add_block": (c_void_p, c_void_p, c_char_p, c_uint64, c_uint64, c_uint32, c_int64),
    "program_add_node": (c_void_p, c_void_p, c_void_p, c_uint32, c_uint32),
    "program_add_edge": (c_void_p, c_void_p, c_void_p, c_int64, c_uint32, c_void_p),
    "machine_new": (c_void_p,),
    "machine_start": (None, c_void_p, c_void_p),
    "machine_run": (c_int32, c_void_p),
    "machine_reset": (None, c_void_p),
    "machine_speculate": (None, c_void_p, c_void_p, c_uint64, c_uint64),
    "machine_commit": (c_int32, c_void_p, c_void_p),
    "sparse_new": (c_void_p,),
    "sparse_free": (None, c_void_p),
    "sparse_read": (None, c_void_p, c_void_p, c_uint64, c_uint64, c_void_p),
    "sparse_write": (c_void_p, c_void_p, c_void_p, c_uint64, c_uint64, c_void_p),
}


def sources() -> dict[str, str]:
    return {path.name: path.read_text() for path in sorted(Path(__file__).with_name("core").glob("*.[ch]"))}


@functools.cache
def core() -> ctypes.CDLL:
    """Load the core, which is compiled for this CPU on first use."""
    library = load_library(sources(), "libsubtile-emulator.so", FLAGS)
    for name, (result, *parameters) in _SIGNATURES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, parameters
    return library


def disassembly_guard() -> Callable[..., int]:
    """Give the call of core/disassembly.c. It keeps the GIL, so that threads take turns in it."""
    parameters = c_void_p, c_void_p, c_char_p, c_uint64, c_uint64, c_char_p, c_uint64
    return ctypes.PYFUNCTYPE(c_uint64, *parameters)(("disassemble_safely", core()))


def rows_of(table: Callable[[int], bytes | None]) -> Iterator[tuple[int, list[str]]]:
    """Give the number and the cells of each row in one of the core's tables of opcodes."""
    for number in itertools.count():
        if (row := table(number)) is None:
            return
        yield number, row.decode().split(";")


def out_of_memory() -> SubtileError:
    return SubtileError("the emulator has run out of memory")


def allocated(address: int | None) -> int:
    if address is None:
        raise out_of_memory()
    return address
