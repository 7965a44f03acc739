"""Seconds from a save to its verdict under `subtile verify --watch`, for an edit of each kind of file.

The exit status is 1 if any median takes over 2 s of CPU, which load hardly changes.
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from build_harness import ENVIRONMENT, write_spec

ROOT = Path(__file__).parent.parent
SAVES, MOST_SECONDS = 3, 2
GEMM = {"a": "bf16", "d": "bf16", "layout": "TN", "waves": "2x2"}
READS = "templates/local_read/base.s.j2"
OWN = {"a": "f16", "d": "f32", "layout": "TN", "tile": "16x16x16", "waves": "1x1", "source": "one_wave.s"}
OWN |= {
    "arguments": ["a", "b", "d", "k", "2 * ld_a", "2 * ld_b", "4 * ld_d"],
    "grid": ["m // 16", "n // 16"],
    "limits": {"m_multiple": 16, "n_multiple": 16, "k_multiple": 16, "min_k": 16},
}
NOP = "{% endfor %}", "  s_nop %d\n{% endfor %}"
# name: (entry, the file and its original, what a save replaces with what, whether that passes)
EDITS = {
    "template, 128x128": (GEMM | {"tile": "128x128x64"}, READS, READS, NOP, True),
    "template, 256x256": (GEMM | {"tile": "256x256x64"}, READS, READS, NOP, True),
    "template with a bug, 256x256": (
        *(GEMM | {"tile": "256x256x64"}, READS, READS),
        *(("read.offset", "read.offset + 16 * %d"), False),
    ),
    "source": (
        OWN,
        "one_wave.s",
        "examples/hand_written/kernels/one_wave.s",
        ("s_endpgm", "s_nop %d\ns_endpgm"),
        True,
    ),
}


def cpu_seconds(pid: int) -> float:
    """Of a process and the children that it has waited for."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


def until_watching(process: subprocess.Popen) -> str:
    output = ""
    while "watching for changes" not in output:
        output += process.stdout.readline() or sys.exit(f"the watch ended:\n{output}")
    return output


def measure(project: Path, entry: dict, name: str, original: str, edit: tuple[str, str], passes: bool):
    write_spec(project, "watched", entry)
    (project / name).parent.mkdir(parents=True, exist_ok=True)
    text = Path(shutil.copy(ROOT / original, project / name)).read_text()
    command = [sys.executable, "-m", "subtile", "verify", "--watch", "-C", project]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, env=ENVIRONMENT, **pipes) as process:
        try:
            until_watching(process)
            for save in range(1, SAVES + 1):
                time.sleep(0.3)
                start, before = time.perf_counter(), cpu_seconds(process.pid)
                (project / name).write_text(text.replace(edit[0], edit[1].replace("%d", str(save)), 1))
                output = until_watching(process)
                yield time.perf_counter() - start, cpu_seconds(process.pid) - before
                if f"1 checked in this run, {int(not passes)} failed" not in output:
                    sys.exit(f"not the verdict that was expected:\n{output}")
        finally:
            process.send_signal(signal.SIGINT)
            process.communicate()


def main() -> int:
    print(f"load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores; medians of {SAVES} saves")
    slowest = 0.0
    for title, edit in EDITS.items():
        with tempfile.TemporaryDirectory() as folder:
            wall, cpu = map(median, zip(*measure(Path(folder), *edit), strict=True))
        print(f"{title:<30} {wall:5.2f} s, {cpu:5.2f} s of CPU")
        slowest = max(slowest, cpu)
    return int(slowest > MOST_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
