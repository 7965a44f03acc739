"""Timing kernels on a GPU, each on a dense problem of its own kind with its whole epilogue on."""

from functools import cache, lru_cache

import numpy as np

from subtile.base.errors import Unsupported
from subtile.base.rounding import round_up
from subtile.contract.formats import SIGNED_ZERO, group_words, scale_arrays
from subtile.contract.kernel import KernelInfo
from subtile.contract.operations.scales import BLOCK
from subtile.contract.schedules import schedule_of
from subtile.contract.signature import arguments
from subtile.contract.tiled import operand_layout
from subtile.contract.utilities import GEMM
from subtile.runtime.call import Call, Resident, Scratch, Tensor
from subtile.runtime.mx import pack_bits
from subtile.runtime.problem import Problem
from subtile.target import ELEMENTS

_PATTERN = 1 << 18  # random elements, repeated; zeros would draw less power and so run faster than real data


def dense_problem(info: KernelInfo, m: int, n: int, k: int, batch: int) -> Problem:
    if info.solution.problem.kernel != GEMM:
        raise Unsupported(f"{info.solution.name} is no GEMM, and only those are timed or modelled")
    return Problem.dense(info.solution.problem.settled(), m, n, k, batch)


def timing_call(info: KernelInfo, problem: Problem) -> Call:
    kind, m, n, k, batch = problem[:5]
    rows_a = m * kind.epilogue.halves

    def strided(memory: Resident | Scratch, ld: int, size: int) -> Tensor:
        return Tensor(memory, ld, size if batch > 1 else 0)

    def operand(name: str, rows: int, ld: int) -> Tensor:
        size = rows * k
        if tiling := info.tiling(name):
            layout = operand_layout(tiling, rows, k)
            ld, size = layout.padded_shape[1], layout.size
        return strided(_random(name, getattr(kind, name), batch * size), ld, size)

    tensors = {
        "a": operand("a", rows_a, problem.ld_a),
        "b": operand("b", n, problem.ld_b),
        "d": strided(Scratch(batch * m * n * ELEMENTS[kind.d].bits // 8), m, m * n),
    }
    for name, array, rows in zip("ab", scale_arrays(info.solution), (rows_a, n), strict=True):
        if array:
            layout = array.usual_layout(rows, k)
            count = batch * layout.size
            scales = (
                _unit_groups(kind.compute_types[0], count) if array.k_shift else _ones(array.numpy, count)
            )
            tensors[array.name] = strided(scales, layout.padded_shape[1], layout.size)
        if kind.epilogue.scale not in ("none", BLOCK):
            tensors[f"scale_{name}"] = Tensor(_ones("float32", rows))
    if kind.epilogue.bias != "none" and kind.epilogue.bias_gradient == "none":
        tensors["bias"] = Tensor(_ones(ELEMENTS[kind.epilogue.bias].numpy, max(rows_a, n)))
    return with_even_routing(info, Call(m, n, k, batch, 1, 0, tensors, numbers=typical_numbers(info)))


def with_even_routing(info: KernelInfo, call: Call) -> Call:
    """Share the N columns evenly among the batch, for a kernel of experts."""
    if not schedule_of(info.solution).is_indexed:
        return call
    of_b = {"b", "d", *(array.name for array in scale_arrays(info.solution)[1:] if array)}
    tensors = {
        name: each._replace(batch_stride=0) if name in of_b else each for name, each in call.tensors.items()
    }
    offsets = np.arange(1, call.batch + 1) * call.n // call.batch
    tensors["offsets"] = Tensor(Resident(offsets.astype(np.int32)))
    return call._replace(tensors=tensors, numbers={**call.numbers, "rows_of_b": call.n})


def typical_numbers(info: KernelInfo) -> dict[str, float]:
    """Give the numbers of a run that is only timed: the first of each choice, and of each test value."""
    numbers = {each.name: each.test_value(0) for each in arguments(info.solution) if each.test_values}
    return numbers | info.solution.problem.settled().epilogue.codes()


@lru_cache(4)
def _random(operand: str, element: str, count: int) -> Resident:
    """Make a random operand. It is kept, so that all kernels of one type and size share an upload."""
    bits = ELEMENTS[element].bits
    return Resident(np.resize(_pattern(operand, element), round_up(count * bits, 8) // 8))


@cache
def _pattern(operand: str, element: str) -> np.ndarray:
    values = 2 * np.random.default_rng(ord(operand)).standard_normal(_PATTERN, np.float32)
    values = (values + SIGNED_ZERO).clip(0, 15) if element == "u4" else values
    return pack_bits(values.astype(ELEMENTS[element].numpy), ELEMENTS[element].bits)


@lru_cache(2)
def _unit_groups(element: str, count: int) -> Resident:
    return Resident(group_words(np.ones(count, ELEMENTS[element].numpy), SIGNED_ZERO))


@lru_cache(8)
def _ones(dtype: str, count: int) -> Resident:
    return Resident(np.ones(count, np.float32).astype(dtype))
