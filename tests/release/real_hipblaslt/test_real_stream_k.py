"""Stream-K with the grids that the real library chooses."""

import numpy as np
import pytest

from tests.release.real_hipblaslt.matmul import multiply
from tests.release.real_hipblaslt.test_real_export import exported, problem, product

pytestmark = pytest.mark.slow

SPEC = "solutions: [{a: f16, d: f32, layout: TN, tile: 32x32x32, waves: 2x1, stream_k: true, bias: f32}]"
SIZES = {
    "a long K, which it would otherwise reduce itself": (33, 20, 2100),
    "a few tiles more than a round": (200, 150, 70),
    "whole rounds": (128, 128, 40),
    "less than one tile of K": (40, 40, 5),
}


@pytest.mark.parametrize("target", ["gfx942", "gfx1201"])
def test_results_are_right_and_each_launch_leaves_the_synchronizer_clean(hipblaslt, tmp_path, target):
    folder = exported(tmp_path, f"targets: {target}\n{SPEC}")
    problems = [problem(np.float16, size=size, d=np.float32, alpha=2, beta=3) for size in SIZES.values()] * 2
    results = multiply(hipblaslt, target, folder, problems, {"TENSILE_DB": "0x1000"}, ["--compute-units=16"])
    shares = []
    for asked, result in zip(problems, results, strict=True):
        np.testing.assert_array_equal(result.d, product(asked))
        [launch] = result.launches
        tiles = -(-asked.c.shape[0] // 32) * -(-asked.c.shape[1] // 32)
        shares.append(tiles % launch["grid"][0] > 0)
    assert shares[:2] == [True, True]


def test_without_a_workspace_no_tile_has_parts_to_count(hipblaslt, tmp_path):
    """That is the remedy for a program whose streams share one handle, and so its synchronizer."""
    spec = SPEC.replace("stream_k: true", "split_k: 8, prefer_for: [33x20x2100]").removesuffix("]")
    folder = exported(tmp_path, f"targets: gfx942\n{spec}, {SPEC.partition('[')[2]}")
    sizes = [problem(np.float16, size=size, d=np.float32) for size in SIZES.values()]
    problems = [sizes[0], *(each._replace(workspace=0) for each in sizes)]
    parts = []
    for asked, result in zip(problems, multiply(hipblaslt, "gfx942", folder, problems), strict=True):
        np.testing.assert_array_equal(result.d, product(asked))
        [launch] = result.launches
        parts.append(launch["grid"][0] / (-(-asked.c.shape[0] // 32) * -(-asked.c.shape[1] // 32)))
    assert parts[0] > 1 and set(parts[1:]) == {1}
