"""The host's time for one GEMM through libsubtile and through the real hipBLASLt, on a HIP that does nothing.

    doit build && python -m benchmarks.c_runtime_host_time [TARGET...]

Both run by turns in one process. Times are CPU times, the median of 9 rounds of 100 random f16 TN sizes.
hipBLASLt runs once with its stock kernels and once with ours. It comes from Debian, as in the tests.
Exits 1 if a ratio is half as much again as its baseline, which is the largest that was recorded.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from subtile.index import read_index
from subtile.release.tensile import export
from subtile.release.tensile.profiles import ROCM_7_2
from subtile.target import TARGETS
from subtile.toolchain.native import compile_shared_library
from tests.c_runtime.binding import install
from tests.release.debian import installation

SOURCES = Path(__file__).with_name("c_runtime")
LIB = Path(__file__).parents[1] / "out/lib"
BASELINES, ROOM = (0.5, 0.14, 0.22), 1.5  # in the order that they are printed
HIP = "libamdhip64.so.7"


def build(prefix, target, hipblaslt):
    files = {"null_hip.c": (SOURCES / "null_hip.c").read_text(), "versions": "hip_4.2 {}; hip_6.0 {};"}
    gpu = f'-DTARGET="{target}"', f"-DUNITS={TARGETS[target].compute_units}"
    (prefix / "lib" / HIP).write_bytes(
        compile_shared_library(files, HIP, [*gpu, "-Wl,--version-script=versions"])
    )
    libraries = prefix / "lib/libsubtile.so", prefix / "lib" / HIP, hipblaslt.libraries / "libhipblaslt.so.1"
    command = ["cc", "-O2", f"-I{prefix}/include", SOURCES / "host_time.c", *libraries]
    subprocess.run(
        [*command, "-Wl,--allow-shlib-undefined", "-o", prefix / "host_time"],
        check=True,
        stderr=subprocess.DEVNULL,
    )


def medians(prefix, hipblaslt, kernels):
    loader = (
        hipblaslt.libraries / "ld-linux-x86-64.so.2",
        "--library-path",
        f"{prefix}/lib:{hipblaslt.libraries}",
    )
    variables = os.environ | {"HIPBLASLT_TENSILE_LIBPATH": str(kernels)}
    output = subprocess.check_output([*loader, prefix / "host_time", LIB], env=variables, text=True)
    rounds = [map(float, line.split()) for line in output.splitlines()]
    return map(statistics.median, zip(*rounds, strict=True))


def main(targets):
    hipblaslt = installation()
    worse = []
    print("Microseconds: subtile, hipBLASLt, and their ratio")
    for target in targets:
        with tempfile.TemporaryDirectory() as scratch:
            prefix = install(scratch)
            build(prefix, target, hipblaslt)
            export([read_index(LIB / target)], ROCM_7_2, prefix / "exported")
            for label, kernels in (("its stock", hipblaslt.stock_kernels), ("our", prefix / "exported")):
                new, their_new, repeated, their_repeated, as_chosen = medians(prefix, hipblaslt, kernels)
                print(f"{target}, hipBLASLt with {label} kernels")
                rows = (
                    ("a new size", new, their_new),
                    ("a repeated size", repeated, their_repeated),
                    ("repeated, with hipBLASLt's choice kept", repeated, as_chosen),
                )
                for (name, ours, theirs), baseline in zip(rows, BASELINES, strict=True):
                    print(f"  {name:40}{ours:9.2f}{theirs:9.2f}{ours / theirs:8.3f}")
                    worse += [f"{target}, {name}"] if ours / theirs > baseline * ROOM else []
    sys.exit(f"worse than the baseline: {'; '.join(worse)}" if worse else 0)


if __name__ == "__main__":
    main(sys.argv[1:] or ["gfx90a", "gfx1201"])
