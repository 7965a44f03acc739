"""`launch`: checks a code object, its arguments and the options, and hands them to the core."""

import functools
import math
import operator
import struct
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from subtile.base.checks import CHECKS, RULES
from subtile.base.errors import SubtileError
from subtile.base.target_ids import processor_of
from subtile.emulator.arguments import Argument, ArgumentSegment, arrays_in, pack, with_launch_sizes
from subtile.emulator.code_object import CodeObject, LoadedKernel
from subtile.emulator.firmware import PRELOAD_ENTRY, DispatchOrder, initial_scalars
from subtile.emulator.hardware import MAX_WORKGROUP_SIZE, ROUNDING, U32, Array
from subtile.emulator.machine import Breakpoints, Run
from subtile.emulator.memory import GlobalMemory, Initcheck, Watch
from subtile.emulator.messages import Messages
from subtile.emulator.native import CHECK_BITS, LaunchFacts
from subtile.emulator.observer import Observer
from subtile.emulator.operation import Instruction
from subtile.emulator.program import PATH_CHECKS, Program, listing
from subtile.toolchain.bundle import is_bundle, unbundle
from subtile.toolchain.elf import is_elf

_MOST_SCRATCH_BYTES = 1 << 18
_ENDLESS = 1 << 62


def launch(
    code_object: bytes,
    kernel: str,
    grid: Sequence[int],
    block: Sequence[int],
    args: Sequence[Argument],
    dynamic_lds: int = 0,
    check: bool = True,
    *,
    unchecked: Collection[str] = (),
    target: str | None = None,
    workgroups: Iterable[int] | None = None,
    order: str = "ascending",
    resident: int | None = None,
    cross_4gib: bool = False,
    max_steps: int = 1_000_000,
    preload: bool = True,
    hidden_arguments: bool = False,
    observer: Observer | None = None,
    placed: Mapping[int, Array] | None = None,
    initcheck: Initcheck | None = None,
    breakpoints: Breakpoints | None = None,
    watch: Watch | None = None,
    threads: int | None = None,
) -> int:
    """Run a kernel, changing the arrays in `args` in place. Return the instructions run, over all waves.

    `grid` counts workgroups and `block` work-items. docs/emulator.md describes the options.
    """
    checks, loaded = _checks(check, unchecked), describe(code_object, kernel, target)
    checks = checks.difference(loaded.waived)
    grid, block = _three("grid", grid), _three("block", block)
    _check_launch(loaded, grid, block, dynamic_lds)
    for name, count in (("resident", resident), ("threads", threads)):
        if count is not None and (not isinstance(count, int | np.integer) or count < 1):
            raise SubtileError(f"{name} must be a positive number, not {count!r}")
    lds_bytes = loaded.lds_bytes + int(dynamic_lds)
    memory = GlobalMemory(arrays_in(args), cross_4gib, placed, initcheck)
    packed = pack(args, memory)
    if hidden_arguments:
        packed = with_launch_sizes(packed, loaded, grid, block)
    arguments = ArgumentSegment(loaded, packed, memory, "argument" in checks)
    user_values = {"arguments": arguments.address, "dispatch_id": 0}
    if "dispatch" in dict(loaded.user_sgprs):
        user_values["dispatch"] = memory.add(_dispatch_packet(grid, block, lds_bytes, arguments))

    program = _program(loaded, checks & PATH_CHECKS, frozenset(breakpoints or ()))
    dispatch = DispatchOrder(grid, workgroups, order)
    always_preloads = loaded.architecture.is_cdna5  # so its kernels have no code for older firmware to run
    preloads = (preload or always_preloads) and bool(loaded.preload)
    facts = LaunchFacts(
        kernel=program.facts,
        root=program.root,
        chosen=dispatch.chosen,
        undeclared=None if arguments.undeclared is None else arguments.undeclared.ctypes.data,
        workgroups=min(dispatch.count, _ENDLESS),
        resident=int(min(resident or _ENDLESS, _ENDLESS)),
        max_steps=int(min(max(max_steps, 0), _ENDLESS)),
        arguments=arguments.address,
        argument_bytes=arguments.size,
        first_address=PRELOAD_ENTRY if preloads and not always_preloads else 0,
        watched=memory.address_of(watch.array) + watch.offset if watch else 0,
        grid=grid,
        block=block,
        is_descending=order == "descending",
        lds_bytes=lds_bytes,
        checks=sum(1 << bit for bit, name in enumerate(CHECK_BITS) if name in checks),
        is_traced=observer is not None,
    )
    if dispatch.count == 1:  # there is no other workgroup to race with
        facts.checks &= ~(1 << CHECK_BITS.index("coherence"))
    facts.regions, facts.region_count = memory.table()
    facts.scalars, facts.scalar_count = initial_scalars(
        loaded, user_values, arguments if preloads else None, "uninitialised" in checks
    )
    messages = Messages(
        program, memory, dispatch, -(-math.prod(block) // loaded.architecture.wave_size), resident
    )
    return Run(program, facts, messages, observer, breakpoints or {}, initcheck, threads, watch).finish()


def instructions(code_object: bytes, kernel: str, target: str | None = None) -> list[Instruction]:
    """List a kernel's instructions in address order."""
    return list(listing(describe(code_object, kernel, target)))


def describe(code_object: bytes, kernel: str, target: str | None = None) -> LoadedKernel:
    """Read what a kernel's descriptor and metadata declare."""
    if not isinstance(code_object, bytes | bytearray | memoryview):
        raise SubtileError(f"the code object must be bytes, not {type(code_object).__name__}")
    return _loaded(bytes(code_object), kernel, target and processor_of(target))


@functools.lru_cache(maxsize=16)
def _loaded(code_object: bytes, kernel: str, target: str | None) -> LoadedKernel:
    return _open(code_object, target).kernel(kernel)


_program = functools.lru_cache(maxsize=16)(Program)


@functools.lru_cache(maxsize=4)
def _open(data: bytes, target: str | None) -> CodeObject:
    if not is_elf(data):
        data = _from_bundle(data, target)
    code_object = CodeObject(data)
    if target not in (None, code_object.target.name):
        raise SubtileError(f"the code object is for {code_object.target.name}, not {target}")
    return code_object


def _from_bundle(data: bytes, target: str | None) -> bytes:
    if not is_bundle(data):
        raise SubtileError("the code object is neither an ELF file nor an offload bundle")
    entries = unbundle(data)
    if target is None and len(entries) == 1:
        (target,) = entries
    if target not in entries:
        raise SubtileError(f"the bundle holds {', '.join(entries) or 'no code'}; choose one with target=")
    return entries[target]


def _checks(check: bool, unchecked: Collection[str]) -> frozenset[str]:
    names = [unchecked] if isinstance(unchecked, str) else list(unchecked)
    if strays := [name for name in names if name not in CHECKS + RULES]:
        raise SubtileError(f"there is no check {strays[0]!r}; the checks are {', '.join(CHECKS + RULES)}")
    return frozenset(CHECKS + RULES).difference(
        names, () if check else ("wait", "race", "coherence", "hazard", "bug")
    )


def _three(name: str, sizes: Sequence[int]) -> tuple[int, int, int]:
    try:
        x, y, z = map(operator.index, sizes)
    except (TypeError, ValueError):
        raise SubtileError(f"{name} must be three integers, not {sizes!r}") from None
    if min(x, y, z) < 1:
        raise SubtileError(f"{name} must be at least 1 along each axis, not {sizes!r}")
    return x, y, z


def _check_launch(kernel: LoadedKernel, grid: Sequence[int], block: Sequence[int], dynamic_lds: int) -> None:
    """Refuse what HIP would refuse, and floating-point modes that are not modelled."""
    limit = min(kernel.max_workgroup_size, MAX_WORKGROUP_SIZE)
    if math.prod(block) > limit:
        raise SubtileError(
            f"{kernel.name} takes at most {limit} work-items a workgroup, not {math.prod(block)}"
        )
    if max(map(operator.mul, grid, block)) > U32:
        raise SubtileError(f"a grid of {grid} blocks of {block} has 2^32 or more work-items along one axis")
    if kernel.architecture.ids_in_trap_registers and max(grid[1:]) > 1 << 16:
        raise SubtileError(f"{kernel.target.name} has at most 65536 workgroups along y and z, not {grid[1:]}")
    room = kernel.architecture.lds_bytes - kernel.lds_bytes
    if not isinstance(dynamic_lds, int | np.integer) or not 0 <= dynamic_lds <= room:
        raise SubtileError(
            f"{kernel.name} cannot have {kernel.lds_bytes} static and {dynamic_lds!r} dynamic bytes of LDS: "
            f"{kernel.target.name} has {kernel.architecture.lds_bytes}"
        )
    if kernel.scratch_bytes > _MOST_SCRATCH_BYTES:
        raise SubtileError(
            f"{kernel.name} asks for {kernel.scratch_bytes} bytes of scratch memory a lane; "
            f"the emulator's limit is {_MOST_SCRATCH_BYTES}"
        )
    if kernel.mode & ROUNDING:
        raise SubtileError(f"{kernel.name} sets a rounding mode other than to nearest, which is not modelled")


def _dispatch_packet(
    grid: Sequence[int], block: Sequence[int], lds_bytes: int, arguments: ArgumentSegment
) -> np.ndarray:
    work_items = map(operator.mul, grid, block)
    packet = struct.pack("<2xH3H2x3I4xI8xQ16x", 3, *block, *work_items, lds_bytes, arguments.address)
    return np.frombuffer(packet, np.uint8)
