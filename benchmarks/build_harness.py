"""Running `subtile build` as a user would, and measuring it with all its child processes."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple


class Run(NamedTuple):
    wall: float
    cpu: float
    peak_mb: float  # of the largest process
    kernels: int
    built: int


def build(project: Path, *flags: str) -> Run:
    command = [sys.executable, "-m", "subtile", "build", "--json", "-C", str(project), *flags]
    environment = {name: value for name, value in os.environ.items() if name != "SUBTILE_CACHE"}
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    wall = time.perf_counter() - start
    if status:
        sys.exit("the build failed")
    totals = json.loads(output)
    return Run(
        wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, totals["kernels"], totals["built"]
    )


def write_spec(project: Path, name: str, *entries: dict) -> None:
    (project / "specs").mkdir(parents=True, exist_ok=True)
    (project / f"specs/{name}.yaml").write_text(json.dumps({"targets": ["gfx950"], "solutions": entries}))
