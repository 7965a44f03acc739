"""The far problems span hundreds of GiB, and must not need that much address space."""

import subprocess
import sys
from pathlib import Path

PROGRAM = """
import resource
resource.setrlimit(resource.RLIMIT_AS, (4 * 10**9,) * 2)
from subtile.geometry import plan
from subtile.verify import verify_kernel
from tests.kernels import code_object_of, solution
built = solution("gfx942 f16 f16 TN 16x16x32 1x1")
verdict = verify_kernel(plan(built).info, code_object_of(built))
assert verdict.passed, verdict.message
"""


def test_verification_fits_in_4_gb_of_address_space():
    subprocess.run([sys.executable, "-c", PROGRAM], cwd=Path(__file__).parents[2], check=True)
