"""The epilogue's vector registers, and the largest subtiles of results that they leave room for."""

from math import lcm
from typing import NamedTuple

from subtile.base.rounding import round_up
from subtile.contract.kernel import Limits
from subtile.contract.keys import spell
from subtile.contract.schedules import schedule_of
from subtile.contract.signature import operations
from subtile.contract.solution import Solution
from subtile.contract.tuning import Tuning
from subtile.geometry.arithmetic import LANE_BYTES, divisors, per_whole_bytes, power_of_two_factor
from subtile.geometry.infeasible import Infeasible
from subtile.geometry.mma import Mma
from subtile.geometry.operand import Operand
from subtile.geometry.output import Output, partition_output
from subtile.geometry.register_map import EPILOGUE, Region, RegisterMap
from subtile.geometry.vectors import StagedVectors, plan_vectors
from subtile.target import ELEMENTS, TARGETS

SUBTILE_VALUES = (32, 16, 8, 4)
EPILOGUE_ADDRESSES = 6
SUMMED_AT_ONCE = 256  # elements of a row, for a bias gradient


class EpilogueRegisters(NamedTuple):
    addresses: int
    values: int
    incoming: int  # C, and the like
    own: tuple[Region, ...]  # each operation's by its name; NAME_values and NAME_item for its parameters
    vectors: StagedVectors
    parts: int  # where partial sums land, up to the kernel's last register
    end: int


def within_epilogue(limits: Limits, solution: Solution, a: Operand) -> Limits:
    """Tighten the limits by what the operations read and write."""
    d, summed = solution.problem.d, solution.epilogue.bias_gradient
    names = [x.element for each in operations(solution) for x in each.parameters if x.extent == "matrix"]
    names += ["f32"] if summed == "d" else []
    widest = max(ELEMENTS[name].bits for name in (d, *names))
    limits = limits._replace(span_d=limits.span_d * widest // ELEMENTS[d].bits)
    if summed != "none":
        span, at_once = f"span_{summed}", SUMMED_AT_ONCE * (32 // ELEMENTS[d].bits if summed == "d" else 1)
        limits = limits._replace(**{span: max(getattr(limits, span), at_once)})
    if solution.epilogue.gate:  # the second half must start on a byte, and with a group of A's scales
        multiples = (read.row_multiple for read in (a.scales, a.direct) if read)
        limits = limits._replace(m_multiple=lcm(1 if a.k_contiguous else per_whole_bytes(a.bits), *multiples))
    return limits


def plan_epilogue(
    solution: Solution, mma: Mma, a: Operand, b: Operand, fixed: RegisterMap, room: int
) -> tuple[Output, EpilogueRegisters, RegisterMap]:
    """Choose the largest epilogue subtile that fits, and add its regions to a copy of `fixed`."""
    bits, can_swap_lanes = ELEMENTS[solution.problem.d].bits, TARGETS[solution.target].lane_swaps
    tuning, shapes = solution.tuning, ((a.tiles, b.tiles), (a.interleave, b.interleave))
    width = power_of_two_factor(LANE_BYTES, max(tuning.store_width or LANE_BYTES, bits // 8))
    vectors = plan_vectors(solution)
    group = lcm(*(x.group for each in operations(solution) for x in each.parameters))
    for values in _subtile_values(tuning.subtile_d, mma, a):
        output = partition_output(mma.result, *shapes, bits, can_swap_lanes, values, width)
        output, registers = output._replace(halves=solution.epilogue.halves), fixed.copy()
        taken = _take(registers, solution, output, vectors)
        has_groups = group == 1 or _holds_groups(output, group, TARGETS[solution.target].wave_size)
        if taken.end <= room and has_groups:
            break
    if not has_groups:
        raise _split_groups(solution.tuning, mma, group)
    if tuning.store_width not in (None, widest := max(run.width for run in output.runs) * bits // 8):
        rule = f"a store takes a power of two of a lane's neighbouring results: {widest} bytes come nearest"
        raise Infeasible("store_width", f"{rule}, unless `store_shape` gives it more", str(widest))
    return output, taken, registers


def _holds_groups(output: Output, group: int, lanes: int) -> bool:
    """Tell whether a subtile is whole groups, and each value lies in the same one in every lane."""
    reach = max(int(output.lane_position(lane)[0]) for lane in range(lanes))
    is_whole = output.subtile_tiles * output.mma.shape[0] % group == 0 and not output.mma.summed_lanes
    return is_whole and all(run.row % group + run.width + reach <= group for run in output.own_runs)


def _split_groups(tuning: Tuning, mma: Mma, group: int) -> Infeasible:
    """Find the key to change, so that each subtile is whole groups of rows."""
    rule = f"a wave's epilogue subtiles must be whole groups of {group} rows"
    if mma.result.item_row and group // mma.shape[0] * mma.result.items > SUBTILE_VALUES[0]:
        return Infeasible("source_swap", f"{rule}, which here give a lane too many results", "true")
    if tuning.subtile_d:
        return Infeasible("subtile_d", rule, "auto")
    (m, n, k), rows = tuning.tile, group * tuning.waves[0]
    columns = round_up(n * min(m, rows) // rows or 1, 16 * tuning.waves[1])  # and no more accumulators
    if (rows, columns) == (m, n):
        return Infeasible("tile", f"{rule}, for which a tile with fewer columns leaves the registers")
    return Infeasible(
        "tile", f"{rule}, as when it has {group} rows and 16 columns or more", spell((rows, columns, k))
    )


def _subtile_values(pinned: int | None, mma: Mma, a: Operand) -> tuple[int, ...]:
    """List the counts of a lane's results that a subtile may have, best first."""
    if pinned is None:
        return SUBTILE_VALUES
    per_tile = mma.result.items if mma.result.item_row else 1
    counts = [count for count in divisors(a.tiles) if count % a.interleave == 0]
    counts = [count for count in counts if count * per_tile <= SUBTILE_VALUES[0]] or counts[:1]
    if pinned not in counts:
        rule = f"a wave's {a.tiles} MMA tiles along M make subtiles of {' or '.join(map(str, counts))}"
        raise Infeasible("subtile_d", rule, str(counts[-1]))
    return (pinned * per_tile,)


def _take(
    registers: RegisterMap, solution: Solution, output: Output, vectors: StagedVectors
) -> EpilogueRegisters:
    addresses = registers.take("addresses", EPILOGUE_ADDRESSES, EPILOGUE)
    before = len(registers.regions)
    # A packed instruction can broadcast only an even register. The others fill the gaps that leaves.
    columns = [f"{x.parameter.name}_item" for x in vectors.members if x.has_columns]
    others = [f"{x.parameter.name}_item" for x in vectors.members if not x.length]
    for name in (*columns, *others, *["column_in_lds"] * bool(columns)):
        registers.place(name, registers.gap(1, EPILOGUE, 1 + (name in columns)), 1, EPILOGUE)
    subtile, in_each_half = output.subtile_registers, output.subtile_registers * output.halves
    values = registers.take("values", in_each_half, EPILOGUE)
    incoming = registers.take("incoming", subtile, EPILOGUE)
    for operation in operations(solution):
        registers.take(operation.name, operation.vgprs, EPILOGUE)
        for each in operation.parameters:
            count = in_each_half if operation.on_each_half else subtile
            registers.take(f"{each.name}_values", count if each.held else 0, EPILOGUE)
            has_totals = each.reduction and each.extent == "m"
            registers.take(f"{each.name}_totals", subtile if has_totals else 0, EPILOGUE)
    # Vectors that are fetched after the loops land in all those registers, which nothing uses yet.
    registers.take("more_vectors", max(values + vectors.registers - registers.end(EPILOGUE), 0), EPILOGUE)
    own = tuple(registers.regions[before:])
    parts = registers.take("parts", in_each_half * schedule_of(solution).adds_parts, EPILOGUE)
    return EpilogueRegisters(addresses, values, incoming, own, vectors, parts, registers.end(EPILOGUE))
