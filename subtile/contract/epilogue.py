"""What each epilogue operation takes. Its instructions are in `codegen`, and its reference in `verify`.

An operation's registers, and the data that it is verified on, follow from its parameters.
"""

from collections.abc import Callable
from functools import cache
from typing import Literal, NamedTuple

from subtile.contract.arguments import Argument, Source, argument
from subtile.contract.solution import Solution

# As hipBLASLt numbers them.
BIAS_TYPE_CODES = {"f32": 0, "f16": 4, "bf16": 7}
ACTIVATION_CODES = {"none": 0, "gelu": 3, "relu": 5, "silu": 10}

Extent = Literal["one", "m", "n"]


class Parameter(NamedTuple):
    """An array that an operation reads. With a null pointer, the result is as if the kernel lacked it."""

    name: str
    extent: Extent  # one value, or one for each row or column of D
    element: str


class Operation(NamedTuple):
    name: str
    setting: str = ""  # which variant, in a spec's word
    parameters: tuple[Parameter, ...] = ()
    arguments: tuple[Argument, ...] = ()
    vgprs: int = 0  # that it keeps from one batch to the next


class EpilogueKeys(NamedTuple):
    """The keys of a solution that decide its operations."""

    d: str
    scale: str
    bias: str
    activation: str


def _optional(name: str, kind: str = "pointer", default: int = 0) -> Argument:
    return argument(name, kind, Source.OPTIONAL, default)


def _scale(keys: EpilogueKeys) -> Operation:
    """Alpha, and the scales of A and B."""
    if keys.scale == "none":
        return Operation("scale", keys.scale, vgprs=2)
    along: tuple[Extent, Extent] = ("m", "n") if keys.scale == "vector" else ("one", "one")
    parameters = Parameter("scale_a", along[0], "f32"), Parameter("scale_b", along[1], "f32")
    return Operation("scale", keys.scale, parameters, (_optional("scale_a"), _optional("scale_b")), vgprs=2)


def _add_c(keys: EpilogueKeys) -> Operation:
    return Operation("add_c", keys.d)


def _bias(keys: EpilogueKeys) -> Operation | None:
    if keys.bias == "none":
        return None
    code = argument("bias_type", "u32", Source.CONSTANT, BIAS_TYPE_CODES[keys.bias])
    arguments = _optional("bias"), code, _optional("batch_stride_bias", "u32")
    return Operation("bias", keys.bias, (Parameter("bias", "m", keys.bias),), arguments)


def _activation(keys: EpilogueKeys) -> Operation | None:
    if keys.activation == "none":
        return None
    numbers = _optional("activation_alpha", "f32"), _optional("activation_beta", "f32")
    return Operation("activation", keys.activation, (), (*numbers, _optional("activation", "u32")))


# In the order of the arithmetic.
_OPERATIONS: tuple[Callable[[EpilogueKeys], Operation | None], ...] = (_scale, _add_c, _bias, _activation)


def operations(solution: Solution) -> tuple[Operation, ...]:
    return _operations(EpilogueKeys(*(getattr(solution, key) for key in EpilogueKeys._fields)))


@cache
def _operations(keys: EpilogueKeys) -> tuple[Operation, ...]:
    return tuple(filter(None, (declare(keys) for declare in _OPERATIONS)))


def epilogue_arguments(declared: tuple[Operation, ...]) -> tuple[Argument, ...]:
    return tuple(each for operation in declared for each in operation.arguments)
