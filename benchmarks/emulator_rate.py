"""CPU time to emulate a 2048x2048x2048 bf16 GEMM with every check on, against the last release's, in one run.

    python benchmarks/emulator_rate.py

It exits with 1 if the ratio is worse than `BASELINES`, or if the product is wrong.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from build_against_revision import HERE, RELEASE, check_out
from build_harness import ENVIRONMENT, build, judge, write_spec

BASELINES = {"a 2048^3 GEMM": 0.15}
SOLUTION = {"a": "bf16", "d": "f32", "layout": "TN", "tile": "256x256x64", "waves": "2x2"}

_GEMM = """
import sys, time, ml_dtypes, numpy as np, subtile
library = subtile.Library.open(sys.argv[1], target="gfx950", device="emulator")
a, b = np.random.default_rng(0).integers(-2, 3, (2, 2048, 2048)).astype(ml_dtypes.bfloat16)
d = np.empty((2048, 2048), np.float32, order="F")
library.gemm(a[:8], b[:8].T, out=d[:8, :8])  # which loads LLVM, and compiles the core if need be
cpu, wall = time.process_time(), time.perf_counter()
library.gemm(a, b.T, out=d)
print(time.process_time() - cpu, time.perf_counter() - wall)
assert (d == a.astype(np.float32) @ b.astype(np.float32).T).all()
"""


def main():
    seconds = []
    with tempfile.TemporaryDirectory() as name:
        check_out(RELEASE, Path(name, "release"))
        for title, checkout in ((RELEASE, Path(name, "release")), ("here", HERE)):
            write_spec(Path(name, title), "gemm", SOLUTION)
            build(Path(name, title), checkout=checkout)
            command = [sys.executable, "-c", _GEMM, Path(name, title, "out/lib")]
            cpu, wall = map(float, subprocess.check_output(command, cwd=checkout, env=ENVIRONMENT).split())
            print(f"{title:<8}{cpu:6.2f} CPU s, {wall:.2f} s on the clock")
            seconds.append(cpu)
    judge({"a 2048^3 GEMM": seconds[1] / seconds[0]}, BASELINES)


if __name__ == "__main__":
    main()
