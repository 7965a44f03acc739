"""CPU time for each kernel and for a no-op, this checkout's against the last release's, in one run.

    python benchmarks/build_against_revision.py [REVISION] [ROUNDS]

It exits with 1 if a ratio is worse than `BASELINES`, or, against another revision, than 1.
Both build the same specs, which are the revision's own and so have only keys and targets that both know:
every fourth of its shipped specs, where little is shared, and a sweep of 1,000. The two take turns, and each
figure is the least of its rounds, since a busy machine only ever adds time.
"""

import compileall
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from build_harness import build, judge, write_spec
from build_scale import entries

HERE = Path(__file__).resolve().parents[1]
NO_OPS = 3  # in each round
RELEASE = "f68ab5a"
BASELINES = {
    "shipped, for each kernel": 0.91,
    "shipped, no-op": 0.83,
    "sweep, for each kernel": 0.83,
    "sweep, no-op": 0.85,
}


def check_out(revision, folder):
    folder.mkdir()
    archive = subprocess.check_output(["git", "-C", HERE, "archive", revision])
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)


def measure(project, checkout):
    """Measure the CPU seconds for each kernel of a cold build, and for a no-op."""
    shutil.rmtree(project / "out", ignore_errors=True)
    cold = build(project, "-j", "1", checkout=checkout)
    again = [build(project, "-j", "1", checkout=checkout) for _ in range(NO_OPS)]
    assert cold.built  # targets with the same code share one kernel
    assert not any(run.built for run in again)
    return cold.cpu / cold.kernels, min(run.cpu for run in again)


def main(revision, rounds):
    with tempfile.TemporaryDirectory() as name:
        theirs, shipped, sweep = (Path(name, part) for part in ("revision", "shipped", "sweep"))
        check_out(revision, theirs)
        for checkout in (theirs, HERE):
            compileall.compile_dir(checkout / "subtile", quiet=1)
        (shipped / "specs").mkdir(parents=True)
        for spec in sorted(theirs.glob("specs/*.yaml"))[::4]:
            shutil.copy(spec, shipped / "specs")
        for number, entry in enumerate(entries(10)):
            write_spec(sweep, f"library{number}", entry)
        ratios = {}
        for project in (shipped, sweep):
            runs = [[measure(project, checkout) for checkout in (theirs, HERE)] for _ in range(rounds)]
            for column, what in enumerate(("for each kernel", "no-op")):
                before, now = (1000 * min(run[side][column] for run in runs) for side in (0, 1))
                print(f"{project.name}, {what}: {before:.1f} CPU ms there, {now:.1f} here", flush=True)
                ratios[f"{project.name}, {what}"] = now / before
    judge(ratios, BASELINES if revision == RELEASE else dict.fromkeys(BASELINES, 1))


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else RELEASE, int(sys.argv[2]) if len(sys.argv) > 2 else 3)
