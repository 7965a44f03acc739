"""Leading dimensions that a host cannot bound: a kernel is right up to its limit, and traps beyond."""

from itertools import takewhile

import numpy as np
import pytest

from subtile.contract.kernel import largest_ld
from subtile.emulator import Fault, instructions
from subtile.emulator.hardware import MODE
from subtile.index import read_index
from subtile.release.tensile import export
from subtile.release.tensile.profiles import ROCM_7_2, ROCM_10, UPSTREAM
from subtile.runtime.call import Call, Tensor, launches
from subtile.runtime.emulated import EmulatedDevice
from subtile.verify import verify_kernel
from tests.kernels import solution
from tests.support import build_library


@pytest.mark.parametrize(
    ("target", "profile", "checked"),
    [
        ("gfx942", UPSTREAM, ("a", "b", "c", "d", "aux")),
        ("gfx1201", ROCM_10, ("c", "d", "aux")),
        ("gfx1100", ROCM_7_2, ("aux",)),
        ("gfx1250", UPSTREAM, ("a", "d")),
    ],
)
def test_each_unchecked_leading_dimension_is_guarded(tmp_path, target, profile, checked):
    kernel = solution(f"{target} f16 f16 TN 16x16x32 1x1", aux="f16")
    [entry] = library = read_index(build_library(tmp_path, [kernel]) / target)
    export([library], profile, tmp_path / "export")
    code_object, info = next(tmp_path.glob("export/*.co")).read_bytes(), entry.info
    assert verify_kernel(info, code_object, only="far-strides").passed
    guard = takewhile(lambda x: "s_branch" not in x.text, instructions(code_object, entry.name))
    written = {register for each in guard for register in each.operation.writes}
    assert written.isdisjoint({*range(64), MODE}), "a `source` may count on what it starts with there"

    def run(name, excess):
        arrays = {x: np.full(1, 3, np.float16) for x in ("a", "b", "c", "d", "aux")}
        ld = largest_ld(getattr(info.limits, f"span_{name}", info.limits.span_d), "f16") + excess
        tensors = {x: Tensor(array, ld if x == name else 1) for x, array in arrays.items()}
        EmulatedDevice().run(code_object, launches(info, Call(1, 1, 1, 1, 1, 1, tensors)), arrays["d"])
        return arrays["d"].item()

    for name in checked:
        assert run(name, 0) == 12
        with pytest.raises(Fault, match="traps"):
            run(name, 1)
