"""CPU time for each kernel and for a no-op, this checkout's against a git revision's, in one run.

    python benchmarks/build_against_revision.py REVISION [ROUNDS]

Both build the same specs, which are the revision's own and so have only keys and targets that both know:
its shipped specs, where little is shared, and a sweep of 1,000. The two take turns, and each figure is the
least of its rounds, since a busy machine only ever adds time.
"""

import compileall
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from build_harness import build, write_spec
from build_scale import entries

HERE = Path(__file__).resolve().parents[1]
NO_OPS = 3  # in each round


def check_out(revision, folder):
    folder.mkdir()
    archive = subprocess.check_output(["git", "-C", HERE, "archive", revision])
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)


def measure(project, checkout):
    """CPU seconds for each kernel of a cold build, and for a no-op."""
    shutil.rmtree(project / "out", ignore_errors=True)
    cold = build(project, "-j", "1", checkout=checkout)
    again = [build(project, "-j", "1", checkout=checkout) for _ in range(NO_OPS)]
    assert cold.built == cold.kernels
    assert not any(run.built for run in again)
    return cold.cpu / cold.kernels, min(run.cpu for run in again)


def main(revision, rounds):
    with tempfile.TemporaryDirectory() as name:
        theirs, shipped, sweep = (Path(name, part) for part in ("revision", "shipped", "sweep"))
        check_out(revision, theirs)
        for checkout in (theirs, HERE):
            compileall.compile_dir(checkout / "subtile", quiet=1)
        shutil.copytree(theirs / "specs", shipped / "specs")
        for number, entry in enumerate(entries(10)):
            write_spec(sweep, f"library{number}", entry)
        print(f"{'CPU ms':<28}{revision[:10]:>10}{'here':>10}{'ratio':>8}")
        for project in (shipped, sweep):
            runs = [[measure(project, checkout) for checkout in (theirs, HERE)] for _ in range(rounds)]
            for column, what in enumerate(("for each kernel", "no-op")):
                before, now = (1000 * min(run[side][column] for run in runs) for side in (0, 1))
                print(
                    f"{f'{project.name}, {what}':<28}{before:>10.1f}{now:>10.1f}{now / before:>8.2f}",
                    flush=True,
                )


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 3)
