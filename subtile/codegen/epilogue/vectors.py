"""A vector in memory, and the types that a bias may have. A null pointer reads and writes nothing."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from subtile.codegen import memory, scalars
from subtile.codegen.code import Code
from subtile.codegen.labels import Items, switch
from subtile.codegen.scalars import DESCRIPTOR
from subtile.codegen.symbolic import Value, symbol
from subtile.contract.operations.bias import BIAS_TYPE_CODES
from subtile.isa import Item, Register
from subtile.target import Element


class Vector(NamedTuple):
    pointer: Register
    element: Element
    batch_stride: Register | None = None

    def point(self, code: Code, first: Value, count: Value) -> None:
        """Aim the descriptor at so many items."""
        size = self.element.bits // 8
        if first == 0:
            code.emit("s_mov_b64", DESCRIPTOR.part(0, 2), self.pointer)
        else:
            memory.add_product(code, DESCRIPTOR, self.pointer, first, size)
        if self.batch_stride:
            batches = symbol(scalars.BATCH) * size
            memory.add_product(code, DESCRIPTOR, DESCRIPTOR, batches, symbol(self.batch_stride))
        code.assign(DESCRIPTOR[2], count * size)


def by_bias_type(
    name: str, element: str, code: Register | None, body: Callable[[str], Iterable[Item]]
) -> Items:
    """Emit `body` for the bias's type. A code in a register chooses, and an unknown one does nothing."""
    if code is None:
        return tuple(body(element))
    return switch(name, code, {(number,): body(each) for each, number in BIAS_TYPE_CODES.items()}, ())
