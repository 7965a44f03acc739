import numpy as np
import pytest
from ml_dtypes import bfloat16

from subtile import emulator
from subtile.release.hipblaslt.row_sums import add_summing_kernels
from subtile.toolchain.elf import Elf
from tests.kernels import code_object_of, solution


@pytest.mark.parametrize("target", ["gfx90a", "gfx950"])
def test_a_shard_keeps_its_kernels_and_gains_those_that_hipblaslt_launches_by_name(tmp_path, target):
    own = code_object_of(solution(f"{target} bf16 f32 TN 32x32x32 1x1", bias="f32", bias_gradient="d"))
    (shard := tmp_path / "shard.co").write_bytes(own)
    add_summing_kernels(shard, target)
    assert list(tmp_path.iterdir()) == [shard]
    before, after = Elf(own), Elf(shard.read_bytes())
    for name in before.kernels:
        assert after.contents(after.symbols[name]) == before.contents(before.symbols[name])

    m, n, rows = 50, 7, 42
    copy, sums = np.arange(m * n, dtype=np.float32).reshape(n, m) % 11, np.zeros(m, bfloat16)
    arguments = [emulator.Pointer(copy), emulator.Pointer(sums), np.uint32([m, n, m]).tobytes()]
    emulator.launch(after.data, f"Dijk_BS_MT{rows}x6_VW1_Reduction", (2, 1, 1), (256, 1, 1), arguments)
    np.testing.assert_array_equal(sums.astype(np.float32), copy.sum(axis=0))
