"""A kernel's arguments as data: where each lies, and who supplies it."""

from array import array
from collections.abc import Iterable
from enum import IntEnum
from math import floor
from typing import NamedTuple

SIZES = {"pointer": 8, "u32": 4, "i32": 4, "f32": 4, "f64": 8}  # bytes of each kind
KIND_SHIFT = 30  # of the bits in `gemm_info` that say how the problems are passed, above their number


class Source(IntEnum):
    CALLER = 0  # the call must give it, under the argument's name
    OPTIONAL = 1  # the call may give it; otherwise it is `default`
    CONSTANT = 2  # always `default`
    LAUNCH = 3  # the launch plan works it out, or sizes the memory that it points to
    COMPUTED = 4  # its name is an expression over the solution's usual arguments


class Use(IntEnum):
    """The phase in which a kernel has an argument in registers. It loads each afresh for every tile."""

    EPILOGUE = 0
    LOOPS = 1
    THROUGHOUT = 2
    NEVER = 3


class Argument(NamedTuple):
    name: str
    offset: int
    kind: str
    source: Source = Source.CALLER
    default: int = 0
    use: Use = Use.EPILOGUE
    test_values: tuple[float, ...] = ()  # of an operation's number: the verifier gives it each in turn

    @property
    def size(self) -> int:
        return SIZES[self.kind]

    def test_value(self, turn: int) -> float:
        """Give one of the test values, as the argument's type holds it."""
        value = self.test_values[turn % len(self.test_values)]
        return array("f", [value])[0] if self.kind == "f32" else floor(value)


def argument(
    name: str, kind: str, source: Source = Source.CALLER, default: int = 0, use: Use = Use.EPILOGUE
) -> Argument:
    """Declare an argument, which `lay_out` will place."""
    return Argument(name, 0, kind, source, default, Use.NEVER if source is Source.CONSTANT else use)


def scalar(name: str, test_values: tuple[float, ...], kind: str = "f32") -> Argument:
    """Declare a number that an operation takes. A call that leaves the operation off passes 0."""
    return argument(name, kind, Source.OPTIONAL)._replace(test_values=test_values)


def strides(tensor: str, use: Use = Use.EPILOGUE) -> tuple[Argument, ...]:
    """Declare a matrix's leading dimension and batch stride, which count elements."""
    names = f"ld_{tensor}", f"batch_stride_{tensor}"
    return tuple(argument(name, "u32", Source.OPTIONAL, use=use) for name in names)


def lay_out(arguments: Iterable[Argument]) -> tuple[Argument, ...]:
    """Place arguments in order, with no padding."""
    placed, offset = [], 0
    for each in arguments:
        placed.append(each._replace(offset=offset))
        offset += each.size
    return tuple(placed)
