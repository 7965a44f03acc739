"""From the memory and sizes of one GEMM to the launches that compute it."""

import struct
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

from subtile.base.errors import Unsupported
from subtile.contract import abi
from subtile.contract.kernel import KernelInfo
from subtile.runtime.problem import output_tiles

Array = NDArray[Any]

_ACTIVATION_CODES = {"none": 0, "gelu": 3, "relu": 5, "silu": 10}
_FORMATS = {"u32": "<I", "i32": "<i", "f32": "<f"}


class DeviceMemory(NamedTuple):
    address: int
    device: int | None = None
    owner: object = None  # keeps the memory alive


@dataclass(eq=False)
class Resident:
    """Host memory that never changes, so that a device needs to copy it only once."""

    array: Array
    copies: dict[int, DeviceMemory] = field(default_factory=dict)


class Scratch(NamedTuple):
    """Memory that the device supplies for the length of one call."""

    size: int


Memory = Array | DeviceMemory | Resident | Scratch


class Tensor(NamedTuple):
    memory: Memory | None = None  # None is a null pointer
    ld: int = 0
    batch_stride: int = 0


class Call(NamedTuple):
    m: int
    n: int
    k: int
    batch: int
    alpha: float
    beta: float
    tensors: Mapping[str, Tensor]  # by the ABI's pointer names; one left out is null
    activation: str = "none"


class Launch(NamedTuple):
    kernel: str
    workgroups: int
    threads: int
    k: int  # how long the kernel may be expected to run
    arguments: list[bytes | Memory]  # to be joined with no padding, memory as its address


class Device(Protocol):
    def run(self, code_object: bytes, launches: list[Launch], output: Memory | None, stream: int = 0) -> None:
        """Run the launches in order. If `output` is host memory, it holds the result on return."""


def workspace_bytes(info: KernelInfo, m: int, n: int, batch: int) -> int:
    return info.workspace_per_tile * output_tiles(info, m, n, batch)


def launches(info: KernelInfo, call: Call) -> list[Launch]:
    """The kernel, then its reducer if it has one; nothing for an empty D."""
    solution, threads = info.solution, info.resources.threads
    tiles = output_tiles(info, call.m, call.n, call.batch)
    if not tiles:
        return []
    arguments = _arguments(info, call, tiles * solution.split_k)
    first = Launch(solution.name, tiles * solution.split_k, threads, call.k, arguments)
    return [first, Launch(info.reducer, tiles, threads, call.k, arguments)] if info.reducer else [first]


def _arguments(info: KernelInfo, call: Call, workgroups: int) -> list[bytes | Memory]:
    values: dict[str, Any] = call._asdict() | {
        "gemm_info": 1,
        "internal_args": 1,
        "workgroups": workgroups,
        "bias_type": abi.BIAS_TYPE_CODES.get(info.solution.bias, 0),
        "activation": _ACTIVATION_CODES[call.activation],
        "workspace": Scratch(workspace_bytes(info, call.m, call.n, call.batch)),
    }
    for name, (memory, ld, batch_stride) in call.tensors.items():
        if batch_stride >> 32:
            raise Unsupported(f"the batch stride of {name}, {batch_stride} elements, does not fit 32 bits")
        values |= {name: memory, f"ld_{name}": ld, f"batch_stride_{name}": batch_stride}

    packed: list[bytes | Memory] = []
    for argument in abi.arguments(info.solution):
        value = values.get(argument.name)
        if value is None:
            packed.append(bytes(argument.size))
        else:
            packed.append(
                value if argument.kind == "pointer" else struct.pack(_FORMATS[argument.kind], value)
            )
    return packed
