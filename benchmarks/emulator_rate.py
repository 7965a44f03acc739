"""Wave-instructions that the emulator runs per CPU second, with the checks on and off.

    python benchmarks/emulator_rate.py [LIBRARY]

"first" includes decoding the kernel, and "again" does not. Only time inside `launch` counts.
The library is out/lib unless given, so run `subtile build` first.
"""

import sys
import time
from pathlib import Path
from unittest import mock

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from subtile import emulator
from subtile.index import read_index
from subtile.index.reader import targets_in
from subtile.verify import verify_kernel
from tests.witnesses import witness
from tests.witnesses.catalogue import CORE

SAMPLE = 10
real_launch = emulator.launch


class Meter:
    """Stands in for `launch`, and adds up its work and its time."""

    def __init__(self, check):
        self.check, self.executed, self.seconds = check, 0, 0.0

    def __call__(self, *args, **options):
        start = time.process_time()
        executed = real_launch(*args, **options | {"check": self.check})
        self.seconds += time.process_time() - start
        self.executed += executed
        return executed

    @property
    def rate(self):
        return self.executed / self.seconds


def report(title, jobs):
    first, again, unchecked = Meter(check=True), Meter(check=True), Meter(check=False)
    for job in jobs:
        for meter in (first, again, unchecked):
            with mock.patch.object(emulator, "launch", meter), mock.patch.object(witness, "launch", meter):
                job()
    print(
        f"{title} ({len(jobs)} kernels, {first.executed:,} wave-instructions): first {first.rate:,.0f}, "
        f"again {again.rate:,.0f}; with checks, {again.seconds / unchecked.seconds:.2f} times as long"
    )


def verification(index, entry):
    def job():
        verdict = verify_kernel(entry.info, index.load_code_object(entry.code_object))
        if not verdict.passed:
            sys.exit(f"{entry.name} failed: {verdict.message}")

    return job


def main(library):
    report("Triton's GEMMs", [lambda gemm=gemm: witness.check(gemm) for gemm in CORE])
    indexes = [read_index(library / target) for target in targets_in(library)]
    kernels = [(index, entry) for index in indexes for entry in index if not entry.info.solution.fragments]
    sample = kernels[:: max(len(kernels) // SAMPLE, 1)]
    report("Verifying shipped kernels", [verification(*kernel) for kernel in sample])


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else "out/lib"))
