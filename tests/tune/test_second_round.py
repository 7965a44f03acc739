"""A winner's variants for the memory system are only those that could be faster."""

import pytest

from subtile.geometry import plan
from subtile.tune.memory_keys import second_round
from subtile.tune.search import CandidateSet, SizeUsage, Winner
from tests.kernels import solution


@pytest.mark.parametrize(("m", "orders"), [(64, 1), (65, 7)])
def test_timed_variants_keep_tensor_loads_and_reorder_only_several_rows_of_tiles(m, orders):
    info, size = plan(solution("gfx1250 bf16 bf16 TN 64x64x64 2x2")).info, (m, 4096, 4096, 1)
    found = second_round(CandidateSet([info], {size: SizeUsage()}), [Winner(size, info, 1, 1)], True, None)
    tried = [each.solution for each in found.candidates]
    assert {each.tuning.cache_a for each in tried} == {"default", "nt"}
    assert all(plan(each).a.lds.by_descriptor for each in tried)
    assert len({(each.tuning.tile_band, each.tuning.stagger) for each in tried}) == orders
