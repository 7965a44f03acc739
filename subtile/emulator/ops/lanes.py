"""Instructions that move whole values between lanes, or between a lane and a scalar."""

import functools
from collections.abc import Callable

import numpy as np

from subtile.emulator import taint
from subtile.emulator.action import Runnable
from subtile.emulator.faults import Violation
from subtile.emulator.hardware import VGPR, Array
from subtile.emulator.operation import Trait, Unit
from subtile.emulator.ops.scalar import reader
from subtile.emulator.syntax import Statement
from subtile.emulator.waves import Waves


def _first_active(waves: Waves) -> list[int]:
    return [0] * waves.count if waves.lanes is None else waves.lanes.argmax(axis=1).tolist()


def _read_lane(statement: Statement) -> Runnable:
    output, vector, *select = statement.operands
    (result,), (register,) = output.registers, vector.registers
    chosen = reader(select[0]) if select else _first_active
    selector = select[0].registers if select else ()

    def pick(waves: Waves, values: Array) -> Array:
        return values[np.arange(waves.count), [lane % waves.wave_size for lane in chosen(waves)]]

    def run(waves: Waves) -> None:
        waves.s[result] = pick(waves, waves.v[register - VGPR]).tolist()
        waves.exec_changed()

    def run_tainted(waves: Waves) -> None:
        taint.require_clean(waves, selector, "a lane select")
        bits = pick(waves, taint.bits_of(waves, register))
        taint.assign(waves, result, bits, taint.origin_of(waves, [register]))
        run(waves)

    reads = (register, *selector)
    return Runnable(
        Unit.VALU, run, run_tainted, reads=reads, writes=(result,), traits=Trait.READ_LANE, data=selector
    )


def _write_lane(statement: Statement) -> Runnable:
    output, value, select = statement.operands
    (result,) = output.registers
    read_value, chosen = reader(value), reader(select)

    def places(waves: Waves) -> tuple[Array, list[int]]:
        return np.arange(waves.count), [lane % waves.wave_size for lane in chosen(waves)]

    def run(waves: Waves) -> None:
        waves.v[result - VGPR][places(waves)] = read_value(waves)

    def run_tainted(waves: Waves) -> None:
        taint.require_clean(waves, select.registers, "a lane select")
        bits = taint.bits_of(waves, result).copy()
        bits[places(waves)] = taint.bits_of(waves, *value.registers) if value.registers else 0
        taint.assign(waves, result, bits, taint.origin_of(waves, (*value.registers, result)))
        run(waves)

    reads, writes = value.registers + select.registers, (result,)
    return Runnable(
        Unit.VALU,
        run,
        run_tainted,
        reads=reads,
        writes=writes,
        merges=writes,
        traits=Trait.WRITE_LANE,
        data=select.registers,
    )


def swap_rows(first: Array, second: Array, width: int) -> Array:
    """Exchanges the odd runs of `width` lanes in `first` with the even runs in `second`."""
    runs = np.array([first, second]).reshape(2, -1, first.shape[1] // width // 2, 2, width)
    return runs.swapaxes(0, 3).reshape(2, -1, first.shape[1])


def _permlane_swap(width: int, statement: Statement) -> Runnable:
    registers = tuple(operand.registers[0] for operand in statement.operands)
    first, second = (register - VGPR for register in registers)
    # Both concern only lanes that are off.
    statement.flag("fi")
    statement.flag("bound_ctrl")

    def run(waves: Waves) -> None:
        swapped = swap_rows(waves.v[first], waves.v[second], width)
        waves.require_all_or_no_lanes("the result of a lane swap under a partial EXEC is uncertain")
        waves.write(slice(first, first + 1), swapped[0])
        waves.write(slice(second, second + 1), swapped[1])

    def run_tainted(waves: Waves) -> None:
        bits = swap_rows(taint.bits_of(waves, registers[0]), taint.bits_of(waves, registers[1]), width)
        taint.assign_active(waves, registers, bits, taint.origin_of(waves, registers))
        run(waves)

    return Runnable(Unit.VALU, run, run_tainted, reads=registers, writes=registers, traits=Trait.SWAP)


def _permlane(is_across: bool, statement: Statement) -> Runnable:
    """Two scalars give each lane of a row of 16 the lane to read, in its own row or in the other one."""
    output, vector, *selects = statement.operands
    (register,), readers = vector.registers, [reader(select) for select in selects]
    selectors = tuple(register for select in selects for register in select.registers)
    reads_inactive = statement.numbers("op_sel")[0]
    lane = np.arange(statement.architecture.wave_size)

    def origins(waves: Waves) -> Array:
        words = np.array([read(waves) for read in readers]).T
        chosen: Array = lane & 16 ^ 16 * is_across | words[:, lane >> 3 & 1] >> 4 * (lane & 7) & 15
        return chosen

    def run(waves: Waves) -> None:
        chosen = origins(waves)
        if waves.lanes is not None and not reads_inactive:
            missing = (waves.lanes & ~np.take_along_axis(waves.lanes, chosen, axis=1)).any(axis=1)
            if missing.any():
                cause = "the emulator does not model v_permlane from a lane that is off"
                raise Violation("unmodelled", cause, row=int(missing.argmax()))
        waves.write(output.rows, np.take_along_axis(waves.v[register - VGPR], chosen, axis=1))

    def run_tainted(waves: Waves) -> None:
        taint.require_clean(waves, selectors, "a lane select")
        bits = np.take_along_axis(taint.bits_of(waves, register), origins(waves), axis=1)
        origin = taint.origin_of(waves, (register, *output.registers))
        taint.assign_active(waves, output.registers, bits[None], origin)
        run(waves)

    reads = (register, *selectors)
    return Runnable(Unit.VALU, run, run_tainted, reads=reads, writes=output.registers, traits=Trait.SWAP)


def _swap(statement: Statement) -> Runnable:
    registers = tuple(operand.registers[0] for operand in statement.operands)
    first, second = (register - VGPR for register in registers)

    def run(waves: Waves) -> None:
        swapped = waves.v[[second, first]]
        waves.write(slice(first, first + 1), swapped[0])
        waves.write(slice(second, second + 1), swapped[1])

    def run_tainted(waves: Waves) -> None:
        bits = taint.stacked_bits(waves, registers[::-1])
        taint.assign_active(waves, registers, bits, taint.origin_of(waves, registers))
        run(waves)

    return Runnable(Unit.VALU, run, run_tainted, reads=registers, writes=registers)


BINDERS: dict[str, Callable[[Statement], Runnable]] = {
    "v_readfirstlane_b32": _read_lane,
    "v_readlane_b32": _read_lane,
    "v_writelane_b32": _write_lane,
    "v_permlane16_swap_b32": functools.partial(_permlane_swap, 16),
    "v_permlane32_swap_b32": functools.partial(_permlane_swap, 32),
    "v_permlane16_b32": functools.partial(_permlane, False),
    "v_permlanex16_b32": functools.partial(_permlane, True),
    "v_swap_b32": _swap,
}
