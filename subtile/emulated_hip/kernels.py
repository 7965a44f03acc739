"""Modules, the kernels that a program carries in itself, and launching."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from subtile import emulator
from subtile.base.errors import SubtileError
from subtile.emulated_hip.arena import DIRTY_BYTES
from subtile.emulated_hip.errors import Failure, Status
from subtile.emulated_hip.gpu import Gpu, Int, provides
from subtile.emulated_hip.images import code_objects, read_image
from subtile.emulated_hip.streams import record_event
from subtile.emulator.dispatch import describe
from subtile.emulator.hardware import Array
from subtile.emulator.memory import Initcheck
from subtile.emulator.targets import TARGETS
from subtile.toolchain.elf import Elf

Sizes = tuple[int, int, int]

_BUFFER_POINTER, _BUFFER_SIZE = 1, 2  # HIP_LAUNCH_PARAM_*
_LARGEST_ARGUMENTS = 1 << 20
_MOST_STEPS = 20_000_000  # of one wave, before it is taken to be in an endless loop


@dataclass
class Module:
    code_object: bytes
    is_loaded: bool = True

    @cached_property
    def kernels(self) -> frozenset[str]:
        return frozenset(Elf(self.code_object).kernels)


@dataclass
class FatBinary:
    """A program registers these as it starts. Most are never used, so each is read on its first launch."""

    address: int
    module: Module | None = None


class Function(NamedTuple):
    module: Module
    name: str
    is_the_programs: bool = False  # it came in a fat binary


@contextmanager
def _failing_with(status: Status) -> Iterator[None]:
    try:
        yield
    except SubtileError as error:
        raise Failure(status, str(error)) from error


def _images_at(gpu: Gpu, address: int) -> dict[str, bytes]:
    with _failing_with(Status.InvalidImage):
        return code_objects(read_image(lambda offset, size: gpu.program.read(address + offset, size)))


def _module(images: dict[str, bytes], target: str) -> Module:
    if target not in images:
        raise Failure(Status.NoBinaryForGpu, f"the code is for {', '.join(images) or 'no GPU'}, not {target}")
    return Module(images[target])


@provides("hipModuleLoadData", "hipModuleLoadDataEx", "hipModuleLoadFatBinary")
def load_from_memory(gpu: Gpu, out: int, address: int) -> None:
    gpu.program.put("Q", out, gpu.handle(_module(_images_at(gpu, address), gpu.settings.target)))


@provides("hipModuleLoad")
def load_from_file(gpu: Gpu, out: int, name: int) -> None:
    gpu.details = {"file": (path := os.fsdecode(gpu.program.text(name)))}
    try:
        image = Path(gpu.program.folder(), path).read_bytes()
    except OSError as error:
        raise Failure(Status.FileNotFound) from error
    with _failing_with(Status.InvalidImage):
        gpu.program.put("Q", out, gpu.handle(_module(code_objects(image), gpu.settings.target)))


@provides("hipModuleUnload")
def unload(gpu: Gpu, module: int) -> None:
    """As in HIP, this does not wait for the module's kernels."""
    gpu.thing(module, Module).is_loaded = False
    gpu.destroy(module, Module)


@provides("hipModuleGetFunction")
def get_function(gpu: Gpu, out: int, module: int, name: int) -> None:
    function = Function(gpu.thing(module, Module), os.fsdecode(gpu.program.text(name)))
    with _failing_with(Status.InvalidImage):
        if function.name not in function.module.kernels:
            raise Failure(Status.NotFound)
    gpu.program.put("Q", out, gpu.handle(function))


@provides("hipModuleLaunchKernel")
def launch_from_module(
    gpu: Gpu, function: int, gx: Int, gy: Int, gz: Int, bx: Int, by: Int, bz: Int, lds: Int,
    stream: int, parameters: int, extra: int,
) -> None:  # fmt: skip
    _launch(gpu, gpu.thing(function, Function), (gx, gy, gz), (bx, by, bz), lds, stream, parameters, extra)


@provides("hipExtModuleLaunchKernel", "hipHccModuleLaunchKernel")
def launch_work_items(
    gpu: Gpu, function: int, x: Int, y: Int, z: Int, bx: Int, by: Int, bz: Int, lds: int,
    stream: int, parameters: int, extra: int, start: int, stop: int,
) -> None:  # fmt: skip
    if not bx * by * bz:
        raise Failure(Status.InvalidConfiguration)
    if x % bx or y % by or z % bz:
        raise Failure(Status.NotSupported, "the emulated GPU runs only whole workgroups")
    if start:
        record_event(gpu, start, stream)
    launch_from_module(gpu, function, x // bx, y // by, z // bz, bx, by, bz, lds, stream, parameters, extra)
    if stop:
        record_event(gpu, stop, stream)


@provides("__hipRegisterFatBinary")
def register_fat_binary(gpu: Gpu, wrapper: int) -> int:
    _magic, _version, address = gpu.program.get("IIQ", wrapper)
    return gpu.handle(FatBinary(address))


@provides("__hipUnregisterFatBinary")
def unregister_fat_binary(gpu: Gpu, handle: int) -> None:
    gpu.destroy(handle, FatBinary)


@provides("__hipRegisterFunction")
def register_function(gpu: Gpu, fat_binary: int, stub: int, _mangled: int, name: int) -> None:
    gpu.registered[stub] = fat_binary, os.fsdecode(gpu.program.text(name))


@provides("__hipRegisterVar")
def register_variable(gpu: Gpu) -> None:
    """Nothing is needed until a program uses one, and the functions for that say they are unsupported."""


@provides("__hipPushCallConfiguration")
def push_configuration(gpu: Gpu, grid: int, gz: Int, block: int, bz: Int, lds: int, stream: int) -> None:
    """A dim3 arrives as two words: x with y, and z."""
    gpu.thread.configurations.append((grid, gz, block, bz, lds, stream))


@provides("__hipPopCallConfiguration")
def pop_configuration(gpu: Gpu, grid: int, block: int, lds: int, stream: int) -> None:
    if not gpu.thread.configurations:
        raise Failure(Status.MissingConfiguration)
    words = gpu.thread.configurations.pop()
    gpu.program.put("QI", grid, *words[0:2])
    gpu.program.put("QI", block, *words[2:4])
    gpu.program.put("Q", lds, words[4])
    gpu.program.put("Q", stream, words[5])


@provides("hipLaunchKernel")
def launch_registered(
    gpu: Gpu, stub: int, grid: int, gz: Int, block: int, bz: Int, parameters: int, lds: int, stream: int
) -> None:
    if stub not in gpu.registered:
        raise Failure(Status.InvalidDeviceFunction)
    handle, name = gpu.registered[stub]
    fat_binary = gpu.thing(handle, FatBinary)
    if fat_binary.module is None:
        images = _images_at(gpu, fat_binary.address)
        fat_binary.module = _module(images, _target_for_own_kernels(gpu, images))
    (gy, gx), (by, bx) = divmod(grid, 1 << 32), divmod(block, 1 << 32)
    function = Function(fat_binary.module, name, is_the_programs=True)
    _launch(gpu, function, (gx, gy, gz), (bx, by, bz), lds, stream, parameters, 0)


def _target_for_own_kernels(gpu: Gpu, images: dict[str, bytes]) -> str:
    """A test program is often built for fewer GPUs than the library that it tests."""
    wanted = TARGETS[gpu.settings.target]
    alike = [
        name
        for name in sorted(images)
        if name in TARGETS and TARGETS[name].architecture.wave_size == wanted.architecture.wave_size
    ]
    if wanted.name in images or not alike:
        return wanted.name
    gpu.note(f"the program has no code of its own for {wanted.name}, so that for {alike[0]} runs")
    return alike[0]


def _launch(
    gpu: Gpu,
    function: Function,
    grid: Sizes,
    block: Sizes,
    lds: int,
    stream: int,
    parameters: int,
    extra: int,
) -> None:
    if not all(grid + block):
        raise Failure(Status.InvalidConfiguration)
    with _failing_with(Status.InvalidImage):
        packed = _buffer(gpu, extra) if extra else _gathered(gpu, function, parameters)
    gpu.details = {"kernel": function.name, "grid": grid, "block": block, "stream": stream}
    gpu.details["arguments"] = packed.hex()

    def report(read: emulator.Fault) -> None:
        gpu.note(f"unwritten: {read}", subject=(read.kernel, read.instruction))

    def emulate(memory: Mapping[int, Array]) -> int:
        return emulator.launch(
            *(function.module.code_object, function.name, grid, block, [packed], lds),
            max_steps=_MOST_STEPS,
            unchecked=gpu.settings.unchecked,
            hidden_arguments=True,
            placed=memory,
            initcheck=Initcheck(gpu.arena.initialised, DIRTY_BYTES, report),
        )

    def run() -> None:
        if not function.module.is_loaded:
            raise Failure(Status.LaunchFailure, f"the module of {function.name} was unloaded before it ran")
        with _failing_with(Status.LaunchFailure):
            if gpu.replay and function.is_the_programs:
                identity = function.module.code_object, function.name, grid, block, lds
                gpu.clock += gpu.replay.launch(identity, packed, emulate)
            else:
                gpu.clock += emulate(gpu.arena.allocations)

    gpu.submit(stream, run)


def _buffer(gpu: Gpu, extra: int) -> bytes:
    first, address, second, size_address = gpu.program.get("4Q", extra)
    if (first, second) != (_BUFFER_POINTER, _BUFFER_SIZE):
        raise Failure(Status.InvalidValue, "`extra` must give the buffer's pointer and then its size")
    (size,) = gpu.program.get("Q", size_address)
    return gpu.program.read(address, min(size, _LARGEST_ARGUMENTS))


def _gathered(gpu: Gpu, function: Function, parameters: int) -> bytes:
    """`parameters` points at a pointer to each argument, and the kernel's metadata has their places."""
    kernel = describe(function.module.code_object, function.name)
    hidden = min(kernel.hidden_arguments.values(), default=_LARGEST_ARGUMENTS)
    places = [(offset, size) for offset, size in kernel.arguments or () if offset < hidden]
    packed = bytearray(max(map(sum, places), default=0))
    addresses = gpu.program.get(f"{len(places)}Q", parameters) if places else ()
    for (offset, size), address in zip(places, addresses, strict=True):
        packed[offset : offset + size] = gpu.program.read(address, size)
    return bytes(packed)
