"""`launch`: from a code object and arguments to waves in their initial state."""

import functools
import math
import operator
import random
import struct
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

import numpy as np

from subtile.base.errors import SubtileError
from subtile.base.target_ids import processor_of
from subtile.emulator import taint
from subtile.emulator.arguments import Argument, ArgumentSegment, arrays_in, pack, with_launch_sizes
from subtile.emulator.checks.global_log import GlobalLog
from subtile.emulator.code_object import CodeObject, LoadedKernel
from subtile.emulator.cohort import Run
from subtile.emulator.faults import CHECKS, RULES, Origin
from subtile.emulator.hardware import EXEC, MAX_WORKGROUP_SIZE, ROUNDING, TTMP, U32, VGPR, Array
from subtile.emulator.lds import Lds
from subtile.emulator.memory import GlobalMemory
from subtile.emulator.observer import Observer, Workgroup
from subtile.emulator.operation import Instruction
from subtile.emulator.program import Program
from subtile.emulator.scheduler import run_all
from subtile.emulator.waves import Environment, Waves, words_of
from subtile.toolchain.bundle import is_bundle, unbundle
from subtile.toolchain.elf import is_elf

_ORDERS = ("ascending", "descending", "shuffled")
_PRELOAD_ENTRY = 256
_WAVE_ID_SHIFT = 25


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
) -> int:
    """Runs a kernel, changing the arrays in `args` in place. Returns the instructions run, over all waves.

    `grid` counts workgroups and `block` work-items. docs/emulator.md describes the options.
    """
    checks = _checks(check, unchecked)
    program = _program(code_object, kernel, target).waiving(frozenset(RULES) - checks)
    architecture = program.kernel.architecture
    grid, block = _three("grid", grid), _three("block", block)
    _check_launch(program.kernel, grid, block, dynamic_lds)
    lds_bytes = program.kernel.lds_bytes + int(dynamic_lds)
    memory = GlobalMemory(arrays_in(args), cross_4gib, placed)
    packed = pack(args, memory)
    if hidden_arguments:
        packed = with_launch_sizes(packed, program.kernel, grid, block)
    arguments = ArgumentSegment(program.kernel, packed, memory, "argument" in checks)
    user_values = {"arguments": arguments.address, "dispatch_id": 0}
    if "dispatch" in dict(program.kernel.user_sgprs):
        user_values["dispatch"] = memory.add(_dispatch_packet(grid, block, lds_bytes, arguments))

    waves_per_workgroup = math.ceil(math.prod(block) / architecture.wave_size)
    log = GlobalLog() if "coherence" in checks and math.prod(grid) > 1 else None

    def start(batch: list[Workgroup], first_wave: int) -> Waves:
        lds = Lds(lds_bytes, len(batch), waves_per_workgroup, architecture.counters, checks)
        shared = Environment(
            program.kernel, memory, arguments, lds, waves_per_workgroup, checks, log, first_wave
        )
        waves = Waves(shared, len(batch) * waves_per_workgroup)
        _set_scalars(waves, batch, user_values, preload)
        _set_work_items(waves, block)
        return waves

    if resident is not None and (not isinstance(resident, int | np.integer) or resident < 1):
        raise SubtileError(f"resident must be a positive number of workgroups, not {resident!r}")
    run = Run(program, waves_per_workgroup, max_steps, observer, [])
    with np.errstate(all="ignore"):
        run_all(run, _workgroups(grid, workgroups, order), start, resident, log)
    return run.executed


def instructions(code_object: bytes, kernel: str, target: str | None = None) -> list[Instruction]:
    """A kernel's instructions in address order."""
    return list(_program(code_object, kernel, target).listing())


def describe(code_object: bytes, kernel: str, target: str | None = None) -> LoadedKernel:
    """What a kernel's descriptor and metadata declare."""
    return _program(code_object, kernel, target).kernel


def _program(code_object: bytes, kernel: str, target: str | None) -> Program:
    if not isinstance(code_object, bytes | bytearray | memoryview):
        raise SubtileError(f"the code object must be bytes, not {type(code_object).__name__}")
    return _cached_program(bytes(code_object), kernel, target and processor_of(target))


@functools.lru_cache(maxsize=8)
def _cached_program(code_object: bytes, kernel: str, target: str | None) -> Program:
    return Program(_open(code_object, target).kernel(kernel))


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
    """Refuses what HIP would refuse, and floating-point modes that are not modelled."""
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
    if kernel.mode & ROUNDING:
        raise SubtileError(f"{kernel.name} sets a rounding mode other than to nearest, which is not modelled")


def _workgroups(grid: Sequence[int], chosen: Iterable[int] | None, order: str) -> Iterator[Workgroup]:
    everything = range(math.prod(grid))
    numbers: Sequence[int] = everything if chosen is None else [operator.index(number) for number in chosen]
    if chosen is not None and (strays := [number for number in numbers if number not in everything]):
        raise SubtileError(f"workgroup {strays[0]} is not in a grid of {math.prod(grid)}")
    if order not in _ORDERS:
        raise SubtileError(f"order must be one of {', '.join(_ORDERS)}, not {order!r}")
    if order != "ascending":
        numbers = numbers[::-1] if order == "descending" else random.Random(0).sample(numbers, len(numbers))
    return (
        (number % grid[0], number // grid[0] % grid[1], number // grid[0] // grid[1]) for number in numbers
    )


def _dispatch_packet(
    grid: Sequence[int], block: Sequence[int], lds_bytes: int, arguments: ArgumentSegment
) -> np.ndarray:
    work_items = map(operator.mul, grid, block)
    packet = struct.pack("<2xH3H2x3I4xI8xQ16x", 3, *block, *work_items, lds_bytes, arguments.address)
    return np.frombuffer(packet, np.uint8).copy()


def _set_scalars(waves: Waves, batch: list[Workgroup], user_values: dict[str, int], preload: bool) -> None:
    environment = waves.environment
    kernel, arguments = environment.kernel, environment.arguments

    def define(register: int, values: list[int]) -> None:
        waves.s[register] = values
        waves.tainted &= ~(1 << register)

    register = 0
    for name, size in kernel.user_sgprs:
        if name in user_values:
            define(register, [user_values[name] & U32] * waves.count)
            define(register + 1, [user_values[name] >> 32] * waves.count)
        register += size
    if preload and kernel.preload:
        waves.pc = _PRELOAD_ENTRY
        for index, dword in enumerate(kernel.preload, register):
            value, undeclared = arguments.dword(4 * dword)
            define(index, [value] * waves.count)
            bits = np.full(waves.count, undeclared, np.uint32)
            taint.assign(waves, index, bits, arguments.origin(4 * dword, None))
    ids = [workgroup for workgroup in batch for _ in range(environment.waves_per_workgroup)]
    if not kernel.architecture.ids_in_trap_registers:
        for index, axis in enumerate(kernel.workgroup_id_axes, kernel.user_sgpr_count):
            define(index, [workgroup[axis] for workgroup in ids])
        return
    define(TTMP + 9, [x for x, _, _ in ids])
    if {1, 2} & set(kernel.workgroup_id_axes):
        define(TTMP + 7, [y | z << 16 for _, y, z in ids])
    define(TTMP + 8, (waves.ids % environment.waves_per_workgroup << _WAVE_ID_SHIFT).tolist())
    if "uninitialised" in environment.checks:
        dispatch_index = np.full(waves.count, U32 ^ 31 << _WAVE_ID_SHIFT, np.uint32)
        taint.assign(waves, TTMP + 8, dispatch_index, Origin("a bit of ttmp8 other than the wave's number"))


def _set_work_items(waves: Waves, block: Sequence[int]) -> None:
    environment = waves.environment
    item = (waves.ids % environment.waves_per_workgroup * waves.wave_size)[:, None] + np.arange(
        waves.wave_size
    )
    ids = [item % block[0], item // block[0] % block[1], item // block[0] // block[1]]
    waves.v[0] = sum(ids[axis] << 10 * axis for axis in range(min(environment.kernel.workitem_id_axes, 3)))
    waves.s[waves.exec] = words_of(item < math.prod(block))
    waves.tainted &= ~(1 << VGPR | 3 << EXEC)
    waves.exec_changed()
