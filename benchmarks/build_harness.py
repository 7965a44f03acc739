"""Run `subtile build` as a user would, and measure it with all its child processes."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

# No shared cache, and with the bytecode that any installation has.
ENVIRONMENT = {k: v for k, v in os.environ.items() if k not in ("SUBTILE_CACHE", "PYTHONDONTWRITEBYTECODE")}
NOISE = 1.25  # a ratio may exceed its baseline by so much
_TWO_BUILDS = """
import resource, sys
from subtile.cli import main
for project in sys.argv[1:]:
    assert main(["build", "-j", "1", "-C", project]) == 0
    print(sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)))
"""


class Run(NamedTuple):
    wall: float
    cpu: float
    peak_mb: float  # of the largest process
    kernels: int
    built: int


def build(project: Path, *flags: str, checkout: Path | None = None) -> Run:
    """Build with the `subtile` in the folder `checkout`, if that is given."""
    command = [sys.executable, "-m", "subtile", "build", "--json", "-C", str(project.absolute()), *flags]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=ENVIRONMENT, cwd=checkout) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    wall = time.perf_counter() - start
    if status:
        sys.exit("the build failed")
    totals = json.loads(output)
    return Run(
        wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, totals["kernels"], totals["built"]
    )


def cpu_once_started(first: Path, project: Path) -> float:
    """Measure the CPU seconds to build `project` in a process that has warmed up by building `first`."""
    command = [sys.executable, "-c", _TWO_BUILDS, first, project]
    _, before, _, after = subprocess.check_output(command, env=ENVIRONMENT, text=True).splitlines()
    return float(after) - float(before)


def write_spec(project: Path, name: str, *entries: dict) -> None:
    (project / "specs").mkdir(parents=True, exist_ok=True)
    (project / f"specs/{name}.yaml").write_text(json.dumps({"targets": ["gfx950"], "solutions": entries}))


def judge(ratios: dict[str, float], baselines: dict[str, float]) -> None:
    """Exit with 1 if a cost is worse than its recorded baseline by more than noise."""
    worse = [name for name, ratio in ratios.items() if ratio > NOISE * baselines[name]]
    for name, ratio in ratios.items():
        print(f"{name:<44}{ratio:>8.3g}   baseline {baselines[name]}{', WORSE' * (name in worse)}")
    sys.exit(bool(worse))
