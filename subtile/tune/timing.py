"""Generate one candidate and time it. This takes and gives plain values, so it can run in a worker."""

from collections.abc import Mapping, Sequence

from subtile.codegen.generator import Generator
from subtile.contract.kernel import KernelInfo
from subtile.runtime.bench import dense_problem, timing_call
from subtile.runtime.call import launches
from subtile.toolchain import build_code_object, listing
from subtile.tune.search import Size

_REPEATS = 20


_last: list[tuple[object, Generator]] = []


def _generator(templates: Mapping[str, str], fragments: Mapping[str, str]) -> Generator:
    """Reuse the last generator, since compiling the templates takes longer than generating a kernel."""
    inputs = dict(templates), getattr(fragments, "token", None), dict(fragments)
    if not _last or _last[0][0] != inputs:
        _last[:] = [(inputs, Generator(templates, fragments))]
    return _last[0][1]


def time_candidate(
    templates: Mapping[str, str],
    fragments: Mapping[str, str],
    info: KernelInfo,
    sizes: Sequence[Size],
) -> list[float]:
    """Measure the microseconds of each size on the GPU."""
    target = info.solution.target
    kernels = _generator(templates, fragments).render(info.solution)
    code_object = build_code_object(listing(kernels, target), target)

    from subtile.runtime.hip import HipDevice
    from subtile.runtime.hip_timing import graph_microseconds

    gpu = HipDevice(target)
    calls = (timing_call(info, dense_problem(info, *size)) for size in sizes)
    work = (launches(info, call._replace(compute_units=gpu.compute_units)) for call in calls)
    return [graph_microseconds(gpu, code_object, each, _REPEATS) for each in work]
