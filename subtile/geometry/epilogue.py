"""The epilogue's vector registers, and the largest batches of results that they leave room for."""

from typing import NamedTuple

from subtile.contract.epilogue import operations
from subtile.contract.solution import Solution
from subtile.geometry.mma import Mma
from subtile.geometry.operand import Operand
from subtile.geometry.output import Output, partition_output
from subtile.geometry.register_map import EPILOGUE, RegisterMap
from subtile.target import ELEMENTS, TARGETS

BATCH_VALUES = (32, 16, 8, 4)
EPILOGUE_ADDRESSES = 8


class EpilogueRegisters(NamedTuple):
    addresses: int
    values: int
    incoming: int  # C, or partial sums
    rows: tuple[tuple[str, int], ...]  # of each parameter along M, by name
    end: int


def plan_epilogue(
    solution: Solution, mma: Mma, a: Operand, b: Operand, fixed: RegisterMap, room: int
) -> tuple[Output, EpilogueRegisters, RegisterMap]:
    """The map is `fixed` with the epilogue's regions added."""
    bits, can_trade = ELEMENTS[solution.d].bits, TARGETS[solution.target].lane_swaps
    for values in BATCH_VALUES:
        output = partition_output(
            mma.result, (a.tiles, b.tiles), (a.interleave, b.interleave), bits, can_trade, values
        )
        registers = fixed.copy()
        taken = _take(registers, solution, output.values)
        if taken.end <= room:
            break
    return output, taken, registers


def _take(registers: RegisterMap, solution: Solution, values: int) -> EpilogueRegisters:
    return EpilogueRegisters(
        registers.take("addresses", EPILOGUE_ADDRESSES, EPILOGUE),
        registers.take("values", values, EPILOGUE),
        registers.take("incoming", values, EPILOGUE),
        tuple(
            (each.name, registers.take(each.name, values, EPILOGUE))
            for operation in reversed(operations(solution))
            for each in operation.parameters
            if each.extent == "m"
        ),
        registers.end(EPILOGUE),
    )
