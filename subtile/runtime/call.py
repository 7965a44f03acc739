"""From the memory and sizes of one GEMM to the launches that compute it."""

import struct
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from subtile.base.errors import Unsupported
from subtile.base.expressions import evaluate
from subtile.contract import signature
from subtile.contract.arguments import Argument, Source
from subtile.contract.formats import SCALE_BITS
from subtile.contract.kernel import KernelInfo
from subtile.contract.keys import ANY
from subtile.contract.launch import ZEROED, launch_plan, most_tiles
from subtile.contract.operation import Parameter
from subtile.contract.operations.activation import ACTIVATION_CODES
from subtile.contract.operations.bias import BIAS_TYPE_CODES
from subtile.contract.pointer_array import MATRICES
from subtile.contract.schedules import schedule_of
from subtile.contract.signature import operations
from subtile.contract.unit import Sizes
from subtile.runtime.problem import InvalidArgument, output_tiles
from subtile.target import ELEMENTS, TARGETS

Array = NDArray[Any]

_FORMATS = {"u32": "<I", "i32": "<i", "f32": "<f", "f64": "<d"}


class DeviceMemory(NamedTuple):
    address: int
    device: int | None = None
    owner: object = None  # keeps the memory alive
    layout: tuple[Any, ...] = ()  # a caller's array's dtype, shape and strides


@dataclass(eq=False)
class Resident:
    """Host memory that never changes, so that a device needs to copy it only once."""

    array: Array
    copies: dict[Hashable, DeviceMemory] = field(default_factory=dict)  # by GPU

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the array alone: a copy, here or in another process, is uploaded anew."""
        return Resident, (self.array,)


class Scratch(NamedTuple):
    """Memory that the device supplies for the length of one call."""

    size: int
    purpose: str = ""  # equal values are the same memory

    @property
    def zeroed(self) -> bool:
        return self.purpose in ZEROED


class Within(NamedTuple):
    """A place inside other memory."""

    memory: Array | DeviceMemory | Resident | Scratch
    offset: int  # in bytes


@dataclass(eq=False)
class Table:
    """Memory that holds addresses, which only the device knows. A kernel only reads it."""

    entries: list["bytes | Memory"]  # as a launch's arguments


Memory = Array | DeviceMemory | Resident | Scratch | Within | Table


def identity(memory: Memory) -> Hashable:
    """Make a key for some memory, as arrays cannot be compared or hashed themselves."""
    return memory if isinstance(memory, Scratch) else id(memory)


class Tensor(NamedTuple):
    memory: Memory | None = None  # None is a null pointer
    ld: int = 0
    batch_stride: int = 0

    def in_elements(self, per_item: float) -> "Tensor":
        """Restate strides that count an array's items, each of which packs so many elements."""
        return Tensor(self.memory, round(self.ld * per_item), round(self.batch_stride * per_item))


class Call(NamedTuple):
    m: int
    n: int
    k: int
    batch: int
    alpha: float
    beta: float
    tensors: Mapping[str, Tensor]  # by the ABI's pointer names; one left out is null
    activation: str = "none"
    numbers: Mapping[str, float] = {}  # further arguments, by name. A kernel takes those that it has
    compute_units: int | None = None  # of the device, if not its target's
    launch_values: Mapping[str, int] = {}  # that replace the launch plan's


class Launch(NamedTuple):
    kernel: str
    workgroups: int
    threads: int
    k: int  # how long the kernel may be expected to run
    arguments: list[bytes | Memory]  # to be joined with no padding, memory as its address
    written: tuple[Memory, ...] = ()  # besides D and scratch memory
    rows: tuple[int, int] = (1, 1)  # the grid's Y and Z

    @property
    def grid(self) -> tuple[int, int, int]:
        return self.workgroups // (self.rows[0] * self.rows[1]), *self.rows

    @property
    def memories(self) -> list[Memory]:
        """The memories that the arguments point into. A table comes after those that it points into."""
        return list(_memories(self.arguments))


def _memories(values: list[bytes | Memory]) -> Iterator[Memory]:
    for value in values:
        if isinstance(value, Table):
            yield from _memories(value.entries)
        if not isinstance(value, bytes):
            yield value.memory if isinstance(value, Within) else value


def written_arrays(launches: list[Launch], output: Memory | None) -> list[Array]:
    """List the host's arrays that the launches write, each once."""
    written = [output, *(memory for launch in launches for memory in launch.written)]
    arrays = (memory.memory if isinstance(memory, Within) else memory for memory in written)
    return list({id(each): each for each in arrays if isinstance(each, np.ndarray)}.values())


class Device(Protocol):
    def run(self, code_object: bytes, launches: list[Launch], output: Memory | None, stream: int = 0) -> None:
        """Run the launches in order. If `output` is host memory, it holds the result on return."""

    def keep(self, memory: Resident, stream: int) -> object:
        """Copy it to the device now, so that no call has to."""

    def allocate(self, size: int, stream: int, zeroed: bool = False) -> DeviceMemory:
        """Take memory for a result on the GPU. The stream reuses it once its last reference has gone."""

    def download(self, outline: Array, stream: int) -> Array:
        """Copy to the host the array on the GPU that has these addresses."""


def workspace_bytes(info: KernelInfo, m: int, n: int, batch: int) -> int:
    return launch_plan(info).values(Sizes(m, n, 0, batch))["workspace"]


def sizes_of(info: KernelInfo, call: Call) -> Sizes:
    units = call.compute_units or TARGETS[info.solution.target].compute_units
    return Sizes(call.m, call.n, call.k, call.batch, units)


def launches(info: KernelInfo, call: Call) -> list[Launch]:
    """List a call's launches in order. A batch that overflows one grid is taken a part at a time."""
    most = most_tiles(info) // max(output_tiles(info, call.m, call.n, 1), 1)
    if call.batch <= most or not most or schedule_of(info.solution).is_indexed:
        return _launches(info, call)
    parts = (_part(info, call, first, most) for first in range(0, call.batch, most))
    return [launch for part in parts for launch in _launches(info, part)]


def _part(info: KernelInfo, call: Call, first: int, count: int) -> Call:
    problem, tensors = info.solution.problem, dict(call.tensors)
    elements = {"a": problem.a, "b": problem.b, "c": problem.d, "d": problem.d}
    divisible = (x for x in _parameters(info) if x.extent == "matrix" or x.reduction or not x.written)
    elements |= {x.name: x.element for x in divisible}
    if elements.get("bias") == ANY:
        types = {code: name for name, code in BIAS_TYPE_CODES.items()}
        elements["bias"] = types[int(call.numbers.get("bias_type", 0))]
    bits = SCALE_BITS | {name: ELEMENTS[element].bits for name, element in elements.items()}
    for name, tensor in call.tensors.items():
        if tensor.memory is None:
            continue
        if name not in bits or isinstance(tensor.memory, Within | Table):
            raise Unsupported(f"a batch of {call.batch} needs several launches, which {name} cannot span")
        offset = first * tensor.batch_stride * bits[name] // 8
        tensors[name] = tensor._replace(memory=Within(tensor.memory, offset))
    return call._replace(batch=min(count, call.batch - first), tensors=tensors)


def _launches(info: KernelInfo, call: Call) -> list[Launch]:
    """Pack each step of the kernel's launch plan. An empty D needs none."""
    plan = launch_plan(info)
    call = _with_tables(info, call) if info.solution.problem.pointer_array else call
    arrays = {name: tensor.memory for name, tensor in call.tensors.items() if tensor.memory is not None}
    derived = {**plan.values(sizes_of(info, call), arrays), **call.launch_values}
    if not derived["tiles"]:
        return []
    given = _given(call)
    taken = {argument.name for step in plan.steps for argument in step.arguments}
    if info.solution.own.source:  # others' kernels take -0 for a factor, and then read a null C
        given |= {name: given[name] + 0 for name in ("alpha", "beta")}
    if info.solution.own.arguments:
        usual = (each for each in signature.arguments(info.solution) if each.kind == "u32")
        given |= {each.name: given.get(each.name, derived.get(each.name, each.default)) for each in usual}
        taken |= {"c"} if call.beta == 0 else set()
    if ignored := [name for name in arrays if name not in taken]:
        raise Unsupported(f"{info.solution.name} takes no {', '.join(ignored)}")
    written = tuple(arrays[each.name] for each in _parameters(info) if each.written and each.name in arrays)
    work = []
    rows = derived.get("grid_y", 1), derived.get("grid_z", 1)
    for kernel, threads, grid, arguments in plan.steps:
        if derived[grid]:
            packed = [_packed(argument, given, derived) for argument in arguments]
            work.append(Launch(kernel, derived[grid], threads, call.k, packed, written, rows))
    return work


def _with_tables(info: KernelInfo, call: Call) -> Call:
    """List the addresses of each strided batch, so that it can time or check a kernel that wants those."""
    tensors = dict(call.tensors)
    for name in tensors.keys() & MATRICES:
        memory, _, stride = tensors[name]
        if memory is not None and not isinstance(memory, Table):
            memory, first = memory if isinstance(memory, Within) else (memory, 0)
            step = stride * ELEMENTS[info.solution.key("d" if name == "c" else name)].bits // 8
            table = Table([Within(memory, first + step * place) for place in range(call.batch)])
            tensors[name] = tensors[name]._replace(memory=table)
    return call._replace(tensors=tensors)


def _parameters(info: KernelInfo) -> list[Parameter]:
    return [each for operation in operations(info.solution) for each in operation.parameters]


def _given(call: Call) -> dict[str, Any]:
    values = {**call._asdict(), "activation": ACTIVATION_CODES[call.activation], **call.numbers}
    for name, (memory, ld, batch_stride) in call.tensors.items():
        if batch_stride >> 32:
            raise Unsupported(f"the batch stride of {name}, {batch_stride} elements, does not fit 32 bits")
        values |= {name: memory, f"batch_stride_{name}": batch_stride} | ({f"ld_{name}": ld} if ld else {})
    return values


def _packed(argument: Argument, given: Mapping[str, Any], derived: Mapping[str, int]) -> bytes | Memory:
    name, is_pointer = argument.name, argument.kind == "pointer"
    value: Any = None if argument.source is Source.CONSTANT else given.get(name)
    if argument.source is Source.COMPUTED:
        if not 0 <= (value := evaluate(name, given)) < 1 << 32:
            raise Unsupported(f"the kernel takes `{name}`, and {value} does not fit 32 bits")
    elif value is None:
        if argument.source is Source.CALLER:
            raise InvalidArgument(f"the kernel needs `{name}`, which the call does not give")
        value = derived[name] if argument.source is Source.LAUNCH else argument.default
        if is_pointer:
            return Scratch(value, name) if value else bytes(argument.size)
    packed: bytes | Memory = value if is_pointer else struct.pack(_FORMATS[argument.kind], value)
    return packed
