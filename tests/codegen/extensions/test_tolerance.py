"""A fragment that only approximates its reference says by how much."""

import pytest

from tests.codegen.extensions.projects import run, with_fragment

OFF_BY_A_QUARTER = """
def mine(context):
    return [f"v_add_f32 {value}, 0.25, {value}" for value in context.values]

mine.reference = lambda values: values
"""


@pytest.mark.parametrize(("tolerance", "status"), [(0.125, 1), (0.5, 0)])
def test_results_may_differ_by_the_tolerance_and_no_more(tmp_path, capsys, tolerance, status):
    with_fragment(tmp_path, f"{OFF_BY_A_QUARTER}mine.tolerance = {tolerance}\n")
    run(capsys, tmp_path, "verify", "-j1", status=status)
