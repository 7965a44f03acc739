"""Our export, loaded and launched by the real library on the emulated GPU."""

import re
import shutil
import subprocess

import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fn

from subtile.emulated_hip import device, library
from subtile.emulated_hip.errors import Status
from subtile.index import read_index
from subtile.release.tensile import export
from subtile.release.tensile.profiles import ROCM_7_2
from tests.release.real_hipblaslt.matmul import Problem, multiply
from tests.support import run_graph, write_files

pytestmark = pytest.mark.slow

SPEC = """
targets: [gfx950]
defaults: {tile: 32x32x128, waves: 2x2, d: bf16, layout: TN}
solutions:
  - {a: bf16, layout: [TN, NN, NT, TT]}
  - {a: fp8, scale: scalar}
  - {a: f16, d: f32, split_k: 4, bias: f32}
"""


def exported(project, spec):
    write_files(project, {"specs/test.yaml": spec})
    run_graph(project, "package")
    return project / "out/dist/hipblaslt/rocm-7.2"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return exported(tmp_path_factory.mktemp("project"), SPEC)


def problem(dtype=bfloat16, layout="TN", size=(37, 21, 96), d=bfloat16, **keys):
    (m, n, k), draw = size, np.random.default_rng(0)
    orders = ["C" if letter == "T" else "F" for letter in layout] + ["F"]
    shapes = zip(((m, k), (k, n), (m, n)), (dtype, dtype, d), orders, strict=True)
    return Problem(
        *(draw.integers(-1, 2, shape).astype(kind, order) for shape, kind, order in shapes), **keys
    )


def product(problem):
    a, b, c = (matrix.astype(np.float64) for matrix in problem[:3])
    return problem.alpha * a @ b + problem.beta * c


@pytest.mark.judge
def test_the_strict_loader_takes_the_export_and_every_layout_is_right(hipblaslt, folder):
    problems = [problem(layout=layout, alpha=2, beta=3) for layout in ("TN", "NN", "NT", "TT")]
    strict = {"TENSILE_DB": "0x1000"}
    *results, lacking = multiply(hipblaslt, "gfx950", folder, [*problems, problem(np.float16)], strict)
    for asked, result in zip(problems, results, strict=True):
        np.testing.assert_array_equal(result.d.astype(np.float64), product(asked))
    assert lacking.d is None


@pytest.mark.parametrize("target", ["gfx90a", "gfx1100", "gfx1201"])
def test_other_targets_are_launched_rightly_with_and_without_split_k(hipblaslt, tmp_path, target):
    """On gfx12 the library launches a grid of three dimensions."""
    kernels = "[{a: bf16, d: bf16}, {a: f16, d: f32, split_k: 4}]"
    own = exported(
        tmp_path,
        f"targets: {target}\ndefaults: {{tile: 32x32x32, waves: 2x2, layout: TN}}\nsolutions: {kernels}",
    )
    problems = [
        problem(size=(70, 37, 96), alpha=2, beta=3),
        problem(np.float16, size=(37, 70, 300), d=np.float32),
    ]
    for asked, result in zip(
        problems, multiply(hipblaslt, target, own, problems, {"TENSILE_DB": "0x1000"}), strict=True
    ):
        np.testing.assert_array_equal(result.d.astype(np.float64), product(asked))


def test_kernels_that_are_only_listed_still_serve_where_nothing_ranks(hipblaslt, folder, tmp_path):
    """The tree and the marking of `rocm-10`, with the records that this library can load."""
    profile = ROCM_7_2._replace(ranks_ours=False, custom_keys=("CustomKernelName",))
    export([read_index(folder.parents[2] / "lib/gfx950")], profile, tmp_path / "listed")
    asked = problem(alpha=2, beta=3)
    [result] = multiply(hipblaslt, "gfx950", tmp_path / "listed", [asked], {"TENSILE_DB": "0x1000"})
    np.testing.assert_array_equal(result.d.astype(np.float64), product(asked))


def test_split_k_runs_in_one_launch_and_leaves_the_synchronizer_clean_for_the_next(hipblaslt, folder):
    sizes = ((37, 70, 1500), (37, 70, 1500), (5, 3, 7))
    problems = [problem(np.float16, size=size, d=np.float32, alpha=2, beta=3) for size in sizes]
    results = multiply(hipblaslt, "gfx950", folder, problems, {"TENSILE_DB": "0x1000"})
    for asked, result in zip(problems, results, strict=True):
        np.testing.assert_array_equal(result.d, product(asked))
    assert [launch["grid"] for launch in results[0].launches] == [[2 * 3 * 4, 1, 1]]


def test_the_host_shows_its_index_no_difference_between_mx_and_scalar_scales(hipblaslt, folder, tmp_path):
    """So no predicate can keep such a request from a kernel for scalar scales, as the docs say."""
    scales = np.full(1024, 2, np.float32)
    asked = [problem(float8_e4m3fn, scales=(mode, scales, scales)) for mode in ("scalar", "mx")]
    scalar, mx = multiply(hipblaslt, "gfx950", folder, asked)
    np.testing.assert_array_equal(scalar.d.astype(np.float64), 4 * product(asked[0]))
    assert mx.index == scalar.index


@pytest.mark.judge
def test_what_we_assume_of_hip_is_what_its_headers_say(hipblaslt, tmp_path):
    if not (compiler := shutil.which("cc")):
        pytest.skip("needs a C compiler")
    claims = [f"sizeof(hipDeviceProp_t) == {device.PROPERTIES_BYTES}"]
    claims += [f"offsetof(hipDeviceProp_t, {name}) == {row[0]}" for name, row in device.FIELDS.items()]
    claims += [f"{status.hip_name} == {status.value}" for status in Status]
    lines = ["#include <stddef.h>", "#include <hip/hip_runtime_api.h>"]
    lines += [f'_Static_assert({claim}, "");' for claim in claims]
    include = hipblaslt.root / "usr/include"
    command = [compiler, "-D__HIP_PLATFORM_AMD__", "-idirafter", include, "-fsyntax-only", "-xc", "-"]
    subprocess.run(command, input="\n".join(lines), text=True, check=True)
    declared = re.findall(
        r"^hipError_t (hip[A-Z]\w+)\(", (include / "hip/hip_runtime_api.h").read_text(), re.M
    )
    assert len(declared) > 300
    assert set(declared) <= set(library.function_names())
