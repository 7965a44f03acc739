"""Files that commit f68ab5a stored. Never regenerate them: every release must open them.

`lib/` is its build of `project/`. `timings.json` is from its `subtile bench`, run on the emulator, and
`calibration.json` from its `subtile calibrate`, given made-up times.
"""

import json
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fn, int4

import subtile
from subtile.index import read_index
from subtile.runtime.timings import read_calibration
from subtile.verify import verify_kernel
from tests.c_runtime.binding import call_of
from tests.support import run_graph

HERE = Path(__file__).parent / "f68ab5a"
SMALL, LARGE = "gemm_bf16_bf16_TN_16x16x64_w1x1", "gemm_bf16_bf16_TN_32x32x64_w1x1"
ENTRIES = [
    (index, entry)
    for folder in sorted(HERE.glob("lib/*"))
    for index in [read_index(folder)]
    for entry in index
]


def integers(shape, dtype, seed=0):
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(np.float32).astype(dtype)


@pytest.fixture(scope="module")
def lib():
    return subtile.Library.open(HERE / "lib", "gfx950")


@pytest.mark.parametrize(("index", "entry"), ENTRIES, ids=[f"{x.target}-{y.name}" for x, y in ENTRIES])
def test_every_kernel_runs_with_all_of_its_arguments(index, entry):
    fragments = {"fragments/soft_cap.py": (HERE / "project/fragments/soft_cap.py").read_text()}
    code_object = index.load_code_object(entry.code_object)
    verdict = verify_kernel(
        entry.info, code_object, fragments=fragments, sizes=[(48, 35, 384)], only="size-48x35x384"
    )
    assert verdict.passed, verdict.message


@pytest.mark.parametrize(("wide", "group"), [(bfloat16, 32), (np.float16, 128)])
def test_int4_weights_are_still_packed_as_its_kernels_read_them(lib, wide, group):
    x, w, scale = (
        integers((5, 256), wide),
        integers((24, 256), int4, 1),
        2.0 ** integers((24, 256 // group), int),
    )
    expected = x.astype(float) @ (w.astype(float) * scale.repeat(group, axis=1)).T
    found = lib.linear(x, lib.prepare_weight(w, scale.astype(wide)))
    np.testing.assert_array_equal(found, expected.astype(wide))


def test_block_scales_are_still_passed_as_its_kernel_reads_them(lib):
    x, w = integers((5, 256), float8_e4m3fn), integers((24, 256), float8_e4m3fn, 1)
    of_x, of_w = np.float32(2.0 ** integers((5, 2), int)), np.float32([[0.5, 2]])
    expected = (x.astype(float) * of_x.repeat(128, axis=1)) @ (w.astype(float) * of_w.repeat(128, axis=1)).T
    found = lib.linear(x, lib.prepare_weight(w, of_w), scale_x=of_x)
    np.testing.assert_array_equal(found, expected.astype(bfloat16))


def test_its_preferences_timings_and_calibration_still_decide(lib):
    def opened(**options):
        return subtile.Library.open(HERE / "lib", "gfx950", **options)

    assert opened(compute_units=32).select(4096, 4096, 4096, a="bf16").name == SMALL
    assert lib.select(4096, 4096, 4096, a="bf16").name == LARGE
    assert opened(timings=HERE / "timings.json").select(64, 64, 64, a="bf16").name == LARGE
    assert lib.select(64, 64, 64, a="bf16").name != LARGE
    stored = json.loads((HERE / "calibration.json").read_text())["constants"]["gfx950"]
    assert stored.items() <= read_calibration(HERE / "calibration.json")["gfx950"]._asdict().items()
    calibrated = opened(calibration=HERE / "calibration.json")
    assert calibrated.estimate(512, 16, 1024, solution=SMALL) > 1.2 * lib.estimate(
        512, 16, 1024, solution=SMALL
    )


def test_the_c_runtime_reads_its_tables(runtime):
    with runtime.opened(HERE / "lib") as library:
        plain = runtime.gemm(library, "a=bf16 b=bf16 d=bf16 layout=TN")
        [launch] = runtime.launch(plain, call_of(4096, 4096, 4096))
        assert launch[:3] == (LARGE, 128 * 128, 64)
        assert struct.unpack_from("<4I4Q", launch[3], 16) == (4096, 4096, 1, 4096, 0xD00, 0, 0xA00, 0xB00)
        summing = runtime.gemm(library, "a=bf16 b=bf16 d=bf16 layout=TN bias=f32 bias_gradient=d")
        first, second = runtime.launch(summing, call_of(40, 8, 64, pointers={"bias": 0xE00}))
        assert (second.kernel, second.workgroups) == (f"{first.kernel}_row_sums", 3)


def test_its_project_gives_the_same_solutions(tmp_path):
    run_graph(shutil.copytree(HERE / "project", tmp_path / "project"))
    built = {
        x.info.solution: x.name for folder in tmp_path.glob("project/out/lib/*") for x in read_index(folder)
    }
    assert len(built) == 13
    assert built.keys() == {entry.info.solution for _, entry in ENTRIES}
    assert set(built.values()) == {name for index, _ in ENTRIES for name in index.names()}
