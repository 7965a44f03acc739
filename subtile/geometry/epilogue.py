"""The epilogue's vector registers, and the largest portions of results that they leave room for."""

from typing import NamedTuple

from subtile.contract.epilogue import operations
from subtile.contract.solution import Solution
from subtile.geometry.mma import Mma
from subtile.geometry.operand import Operand
from subtile.geometry.output import Output, partition_output
from subtile.geometry.register_map import EPILOGUE, Region, RegisterMap
from subtile.target import ELEMENTS, TARGETS

PORTION_VALUES = (32, 16, 8, 4)
EPILOGUE_ADDRESSES = 6


class EpilogueRegisters(NamedTuple):
    addresses: int
    values: int
    incoming: int  # C, or partial sums
    own: tuple[Region, ...]  # each operation's by its name, and those of each parameter along M
    end: int


def plan_epilogue(
    solution: Solution, mma: Mma, a: Operand, b: Operand, fixed: RegisterMap, room: int
) -> tuple[Output, EpilogueRegisters, RegisterMap]:
    """The map is `fixed` with the epilogue's regions added."""
    bits, can_trade = ELEMENTS[solution.d].bits, TARGETS[solution.target].lane_swaps
    for values in PORTION_VALUES:
        output = partition_output(
            mma.result, (a.tiles, b.tiles), (a.interleave, b.interleave), bits, can_trade, values
        )
        registers = fixed.copy()
        taken = _take(registers, solution, output.portion_registers)
        if taken.end <= room:
            break
    return output, taken, registers


def _take(registers: RegisterMap, solution: Solution, portion: int) -> EpilogueRegisters:
    addresses = registers.take("addresses", EPILOGUE_ADDRESSES, EPILOGUE)
    values, incoming = (registers.take(name, portion, EPILOGUE) for name in ("values", "incoming"))
    before = len(registers.regions)
    for operation in operations(solution):
        registers.take(operation.name, operation.vgprs, EPILOGUE)
        for each in operation.parameters:
            registers.take(f"{each.name}_rows", portion if each.extent == "m" else 0, EPILOGUE)
    own = tuple(registers.regions[before:])
    return EpilogueRegisters(addresses, values, incoming, own, registers.end(EPILOGUE))
