"""Builds null_hip.c. Load it only in a child process: a runtime that is mapped is the one that gets used."""

import subprocess
import sys
from pathlib import Path


def build_null_hip(folder):
    path = Path(folder, "libamdhip64.so")
    path.parent.mkdir(parents=True, exist_ok=True)
    source = Path(__file__).with_suffix(".c")
    subprocess.run(
        [sys.executable, "-m", "ziglang", "cc", "-O2", "-shared", "-fPIC", source, "-o", path], check=True
    )
    return path
