"""What surrounds the main loop: epilogues, Stream-K and experts. `python -m benchmarks.schedules`.

Stream-K and experts are set against one workgroup for each tile. Each launch is modelled twice:
its slowest workgroup by the cycle model, and all of it by the speed model.
Both give the same figures on any machine. Exits with 1 if one is 2% over its recorded baseline.
"""

import sys
from functools import cache
from math import ceil

import numpy as np

from subtile import cycles
from subtile.cli.common import print_table
from subtile.codegen import builtin_templates
from subtile.codegen.generator import Generator
from subtile.contract.launch import launch_plan
from subtile.contract.solution import Solution
from subtile.emulator import Pointer, sparse_zeros
from subtile.geometry import plan
from subtile.runtime.bench import with_even_routing
from subtile.runtime.call import Call, Resident, Scratch, Tensor, launches, sizes_of
from subtile.runtime.cost import CostModel
from subtile.toolchain import build_code_object, listing
from subtile.tune.profiling import profile_kernel

PLAIN = Solution.of("gfx950", "bf16", "bf16", "bf16", "TN", (256, 256, 64), (2, 2))
FP8 = PLAIN.with_keys(a="fp8", b="fp8", tile=(256, 256, 128))
UNITS, K, SIDE, WAVES = 256, 8192, 256, 4
EXPERTS, TOKENS, FEATURES = 8, 1024, 4096  # of each expert


def dense_call(solution, m, n, batch=1):
    def matrix(rows, ld):
        return Tensor(Scratch(2 * batch * rows * ld), ld, rows * ld)

    tensors = {"a": matrix(m, K), "b": matrix(n, K), "d": matrix(n, m)}
    return with_even_routing(plan(solution).info, Call(m, n, K, batch, 1, 0, tensors, compute_units=UNITS))


@cache
def code_object(solution):
    folder = builtin_templates()
    templates = {path.relative_to(folder).as_posix(): path.read_text() for path in folder.rglob("*.j2")}
    return build_code_object(
        listing(Generator(templates, {}).render(solution), solution.target), solution.target
    )


def counters(size):
    found = np.zeros(size // 4, np.uint32)
    found[len(found) - 4 * WAVES :] = 1
    return found


def argument(value):
    """The counters of the last tiles say that a part has arrived, as the next sharer's would have."""
    if isinstance(value, Scratch):
        return Pointer(counters(value.size) if value.zeroed else sparse_zeros(value.size, np.uint8))
    return Pointer(value.array) if isinstance(value, Resident) else value


def recorded(solution, call, number):
    (launch,) = launches(plan(solution).info, call)
    grid, block, arguments = (
        (launch.workgroups, 1, 1),
        (launch.threads, 1, 1),
        map(argument, launch.arguments),
    )
    return cycles.record(
        code_object(solution), launch.kernel, grid, block, list(arguments), workgroups=[number]
    )


def workgroup_cycles(solution, call, number):
    return recorded(solution, call, number).cycles(1)


def epilogue_cycles(solution):
    return profile_kernel(plan(solution).info, code_object(solution), 1024, 1).epilogue.cycles


def exposed_cycles(solution):
    """Count the cycles without a multiply that a persistent workgroup's third and fourth tile each add."""

    def idle(rounds):
        call = dense_call(solution, 16 * SIDE, rounds * UNITS // 16 * SIDE)._replace(k=1024)
        whole = recorded(solution, call, 0).profile(1).whole
        return whole.cycles - whole.matrix_cycles

    return round((idle(4) - idle(2)) / 2)


def ends():
    scaled = FP8.with_keys(scale="vector")
    return [
        ("epilogue: plain", epilogue_cycles(FP8), 5240),
        ("epilogue: vector scales", epilogue_cycles(scaled), 6828),
        (
            "epilogue: and a bias and GELU",
            epilogue_cycles(scaled.with_keys(bias="bf16", activation="gelu")),
            15624,
        ),
        ("persistent tile: plain", exposed_cycles(FP8.with_keys(stream_k=True)), 3988),
        ("persistent tile: vector scales", exposed_cycles(scaled.with_keys(stream_k=True)), 9584),
    ]


def values_of(solution, call):
    info = plan(solution).info
    return launch_plan(info).values(sizes_of(info, call))


def in_rounds(solution, call, tiles):
    """Every round is charged the last tile's cycles. Surplus workgroups follow in rounds of their own."""
    surplus = ceil((values_of(solution, call)["workgroups"] - tiles) / UNITS)
    idle = surplus and surplus * workgroup_cycles(solution, call, tiles)
    return ceil(tiles / UNITS) * workgroup_cycles(solution, call, tiles - 1) + idle


def estimate(solution, call):
    return float(CostModel.of([plan(solution).info], UNITS).microseconds(*call[:4])[0])


def ratio_of_estimates(solution, call, plain_call):
    return estimate(solution, call) / estimate(PLAIN, plain_call)


def stream_k(tiles):
    solution = PLAIN.with_keys(stream_k=True)
    down = 16 if tiles % 16 == 0 else 1
    call = dense_call(solution, SIDE * down, SIDE * tiles // down)
    # The last sharer but one both starts and ends within a tile.
    ours = workgroup_cycles(solution, call, values_of(solution, call)["workgroups"] - 2)
    return ours / in_rounds(PLAIN, call, tiles), ratio_of_estimates(solution, call, call)


def experts():
    solution = PLAIN.with_keys(grouped="experts")
    call, batched = (
        dense_call(solution, FEATURES, EXPERTS * TOKENS, EXPERTS),
        dense_call(PLAIN, FEATURES, TOKENS, EXPERTS),
    )
    tiles = values_of(PLAIN, batched)["tiles"]
    ours = in_rounds(solution, call, tiles)
    return ours / in_rounds(PLAIN, batched, tiles), ratio_of_estimates(solution, call, batched)


def main():
    counted = ends()
    print_table(
        [["fp8 256x256x128", "cycles", "baseline"], *([str(each) for each in row] for row in counted)]
    )
    rows = [
        ("Stream-K, 257 tiles", stream_k(257), (0.589, 0.774)),
        ("Stream-K, 256 tiles", stream_k(256), (1.002, 1.001)),
        ("Stream-K, 512 tiles", stream_k(512), (0.994, 1.001)),
        (f"{EXPERTS} equal experts", experts(), (1.014, 1.000)),
    ]
    cells = [[title, *(f"{figure:.3f}" for figure in (*found, *before))] for title, found, before in rows]
    print_table([["launch", "cycle model", "speed model", "baselines", ""], *cells])
    pairs = [pair for _, found, before in rows for pair in zip(found, before, strict=True)]
    return int(any(x > 1.02 * y for x, y in (*pairs, *(row[1:] for row in counted))))


if __name__ == "__main__":
    sys.exit(main())
