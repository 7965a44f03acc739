"""CPU time to rewrite one large fat library after an edit, this checkout's against a git revision's.

    python benchmarks/build_fat_rewrite.py REVISION [HUNDREDS]

One spec holds HUNDREDS (default 10) times 100 real kernels. Only the step that writes its fat library is
timed, with any linker that it starts. The two take turns, and each figure is the least of its rounds.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from build_against_revision import HERE, check_out
from build_harness import ENVIRONMENT, build, write_spec
from build_scale import entries

ROUNDS = 3
_TIMED_BUILD = """
import resource, sys
from subtile.build.stages import Stages
from subtile.cli import main
def cpu():
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
def timed(self, library, bundle=Stages.bundle):
    start = cpu()
    bundle(self, library)
    print(cpu() - start, file=sys.__stdout__)
Stages.bundle = timed
sys.exit(main(["build", "-j", "1", "-C", sys.argv[1]]))
"""


def rewrite(project, checkout, sweeps, split):
    edit = {"a": "bf16", "d": "bf16", "layout": "TN", "tile": "32x32x64", "waves": "2x2", "split_k": split}
    write_spec(project, "library", *sweeps, edit)
    command = [sys.executable, "-c", _TIMED_BUILD, project]
    return float(subprocess.check_output(command, cwd=checkout, env=ENVIRONMENT, text=True).split()[0])


def main(revision, hundreds):
    sweeps = list(entries(hundreds))
    with tempfile.TemporaryDirectory() as folder:
        check_out(revision, theirs := Path(folder, "revision"))
        projects = {theirs: Path(folder, "before"), HERE: Path(folder, "now")}
        for checkout, project in projects.items():
            write_spec(project, "library", *sweeps)
            kernels = build(project, "-j", "1", checkout=checkout).kernels
        rounds = [
            [rewrite(project, checkout, sweeps, 2 + number) for checkout, project in projects.items()]
            for number in range(ROUNDS)
        ]
    before, now = (1e6 * min(times) / kernels for times in zip(*rounds, strict=True))
    print(f"{kernels:,} kernels, CPU us each: {before:.0f} before, {now:.0f} here ({before / now:.1f}x)")


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 10)
