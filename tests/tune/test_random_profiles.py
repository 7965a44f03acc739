"""Whatever builds can be modelled and drawn, and the model agrees with the geometry about it."""

import json
import zlib
from math import prod

import pytest

from subtile.debug.listings import Listing
from subtile.geometry import Infeasible, plan
from subtile.report import study
from subtile.tune.profiling import record_kernel, steady_k
from tests.kernels import code_object_of, random_solution


def feasible(seeds):
    for solution in map(random_solution, seeds):
        try:
            yield plan(solution).info
        except Infeasible:
            continue


@pytest.mark.slow
@pytest.mark.parametrize("info", list(feasible(range(80))), ids=lambda info: info.solution.name)
def test_a_random_kernel_is_modelled_and_drawn(info):
    solution, k = info.solution, steady_k(info, passes=1)
    code_object = code_object_of(solution)
    recording = record_kernel(info, code_object, k)[0]
    assert recording.occupancy == info.resources.occupancy
    if solution.tuning.mfma != "none":
        instructions = prod(solution.tuning.tile[:2]) * k / solution.tuning.split_k / prod(info.instruction)
        assert 4 * recording.profile(1).whole.matrix_cycles == instructions * info.instruction_cycles
    assert json.loads(zlib.decompress(study(info, code_object, {solution.name: Listing([])})))["loop"][
        "events"
    ]
