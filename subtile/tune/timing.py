"""Generate one candidate and time it. This takes and gives plain values, so it can run in a worker."""

from collections.abc import Mapping, Sequence

from subtile.codegen import Generator
from subtile.contract.kernel import KernelInfo
from subtile.contract.solution import Shape
from subtile.runtime.bench import dense_problem, timing_call
from subtile.runtime.call import launches
from subtile.toolchain import build_code_object, listing
from subtile.tune.grid import GridModel

_REPEATS = 20


def time_candidate(
    templates: Mapping[str, str],
    fragments: Mapping[str, str],
    device: str,
    info: KernelInfo,
    sizes: Sequence[Shape],
    compute_units: int | None = None,
) -> list[float]:
    """Microseconds for each size: measured if the device is `hip`, and otherwise modelled."""
    target = info.solution.target
    kernels = Generator(templates, fragments).render(info.solution)
    code_object = build_code_object(listing(kernels, target), target)
    if device != "hip":
        return list(map(GridModel(info, code_object, compute_units).microseconds, sizes))

    from subtile.runtime.hip import HipDevice

    gpu = HipDevice(target)
    calls = (timing_call(info, dense_problem(info, *size, 1)) for size in sizes)
    return [gpu.microseconds(code_object, launches(info, call), _REPEATS) for call in calls]
