"""Generate one candidate, and time it on the GPU."""

from collections.abc import Sequence

from subtile.codegen.generator import Generator
from subtile.contract.kernel import KernelInfo
from subtile.runtime.bench import dense_problem, timing_call
from subtile.runtime.call import launches
from subtile.toolchain import build_code_object, listing
from subtile.tune.search import Size

_REPEATS = 20


def time_candidate(generator: Generator, info: KernelInfo, sizes: Sequence[Size]) -> list[float]:
    """Measure the microseconds of each size on the GPU."""
    target = info.solution.target
    code_object = build_code_object(listing(generator.render(info.solution), target), target)

    from subtile.runtime.hip import HipDevice
    from subtile.runtime.hip_timing import graph_microseconds

    gpu = HipDevice(target)
    calls = (timing_call(info, dense_problem(info, *size)) for size in sizes)
    work = (launches(info, call._replace(compute_units=gpu.compute_units)) for call in calls)
    return [graph_microseconds(gpu, code_object, each, _REPEATS) for each in work]
