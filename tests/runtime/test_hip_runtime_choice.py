"""Which copy of libamdhip64 gets the launches."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.runtime.null_hip import build_null_hip

PROGRAM = """
import ctypes, sys, types, ml_dtypes, numpy, subtile
library, rocm, bundled = sys.argv[1:]
{set_up}
a = numpy.ones((8, 8), ml_dtypes.bfloat16)
try:
    subtile.Library.open(library, device="hip").gemm(a, a.T)
except subtile.SubtileError as error:
    print(error)
print([ctypes.c_uint64.in_dll(ctypes.CDLL(path), "null_hip_last").value for path in (rocm, bundled)])
"""
HIP_PYTHON = """
sys.modules["hip"] = types.SimpleNamespace(hip=types.SimpleNamespace())
sys.modules["hip"].hip.hipGetDeviceCount = lambda: ctypes.CDLL(bundled)
"""
IMPORT_TORCH = "sys.modules['torch'] = types.SimpleNamespace(__file__=bundled + '/../../__init__.py')"


@pytest.fixture(scope="module")
def launches_on_each(built, tmp_path_factory):
    top = tmp_path_factory.mktemp("runtimes")
    rocm, bundled = build_null_hip(top / "rocm/lib"), top / "my site/torch/lib/libamdhip64.so"
    bundled.parent.mkdir(parents=True)
    shutil.copy(rocm, bundled)

    def run(set_up):
        command = [sys.executable, "-c", PROGRAM.format(set_up=set_up), built, rocm, bundled]
        environment = os.environ | {"ROCM_PATH": str(top / "rocm")}
        return subprocess.run(command, env=environment, text=True, capture_output=True, check=True).stdout

    return run


@pytest.mark.parametrize(
    ("set_up", "printed"),
    [
        ("ctypes.CDLL(bundled)", "[0, 1]"),
        ("sys.modules['hip'] = None", "[1, 0]"),
        (HIP_PYTHON, "[0, 1]"),
        (f"ctypes.CDLL(rocm); ctypes.CDLL(bundled); {IMPORT_TORCH}", "[0, 1]"),
        ("ctypes.CDLL(rocm); ctypes.CDLL(bundled)", "several HIP runtimes"),
    ],
)
def test_the_mapped_runtime_is_used_and_otherwise_rocms(launches_on_each, set_up, printed):
    assert printed in launches_on_each(set_up)
