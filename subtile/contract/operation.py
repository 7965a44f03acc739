"""What an epilogue operation takes. Its registers, and the data that it is verified on, follow from this."""

from typing import NamedTuple

from subtile.contract.arguments import Argument
from subtile.contract.schedules import Role


class Parameter(NamedTuple):
    """An array of an operation's. With a null pointer, the result is as if the kernel lacked it."""

    name: str
    extent: str  # "one" value, one for each row ("m") or column ("n") of D, a "matrix" like D, or "any"
    element: str
    written: bool = False
    held: bool = False  # it has a register beside each value of a portion


class Operation(NamedTuple):
    name: str
    setting: str = ""  # which variant, in a spec's word
    parameters: tuple[Parameter, ...] = ()
    arguments: tuple[Argument, ...] = ()
    vgprs: int = 0  # that it keeps from one portion to the next
    on_each_half: bool = False  # of a gated product
    fallback: str = ""  # where the setting is `any`: the variant for a code that the kernel does not know
    followers: tuple[Role, ...] = ()  # kernels that finish its work
