"""The problems of `test_edge_problems` on RDNA and MI200: all but those that need MX types."""

import numpy as np
import pytest

import subtile
from tests.runtime import test_edge_problems as edge
from tests.runtime.kernels import BF16, KERNELS
from tests.support import build_library

USED = ("plain", "wide", "split", "f16 NT", "relu", "i8 scaled")
TARGETS = ["gfx1201", *(pytest.param(name, marks=pytest.mark.slow) for name in ("gfx1100", "gfx90a"))]


@pytest.fixture(scope="module", params=TARGETS)
def target(request):
    return request.param


@pytest.fixture(scope="module")
def built(target, tmp_path_factory):
    solutions = [KERNELS[key]._replace(target=target) for key in USED]
    return build_library(tmp_path_factory.mktemp(target), solutions)


@pytest.fixture(scope="module")
def lib(target, built):
    return subtile.Library.open(built, target=target, device="emulator")


test_any_k = edge.test_any_k_with_nan_after_each_row
test_edge_tiles = edge.test_edge_tiles_leave_padding_and_guards_alone
test_c_arrives = edge.test_c_arrives_before_use_when_an_edge_skips_stores
test_columns_past_2_gib = edge.test_columns_past_2_gib_are_written_or_the_problem_is_refused
test_a_batch_stride_past_32_bits = edge.test_a_batch_stride_past_32_bits_is_refused
test_workgroups_past_65536 = edge.test_workgroups_past_65536_each_cover_one_tile
test_beta_zero = edge.test_beta_zero_never_reads_c
test_no_product = edge.test_beta_is_applied_when_there_is_no_product
test_split_k = edge.test_split_k_takes_any_k
test_a_4_gib_boundary = edge.test_operands_may_cross_a_4_gib_boundary
test_an_odd_leading_dimension = edge.test_an_odd_leading_dimension


@pytest.mark.slow
@pytest.mark.parametrize("key", ["relu", "i8 scaled"])
def test_declared_epilogues(lib, key):
    edge.test_each_solution_by_name_with_the_epilogue_it_declares(lib, key)


@pytest.mark.parametrize(("dtype", "layout"), [(BF16, "TN"), (np.float16, "NT")])
def test_nothing_is_read_past_a_narrow_operand(lib, dtype, layout):
    edge.test_nothing_is_read_past_an_operand_narrower_than_the_tile(lib, dtype, layout)
