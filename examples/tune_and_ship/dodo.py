"""`doit` tunes each file in sizes/, builds and verifies the winners, and ships a package.

Run it again after an edit, and it redoes only what the edit touches.
"""

import sys
from pathlib import Path

from subtile.build.graph import doit_tasks

globals().update(doit_tasks(__file__))

TARBALL = "example-kernels-gfx950-1.0.tar.gz"  # as package.toml names it


def task_tune():
    """Choose kernels for each list of sizes. subtile's tasks wait for any task that writes a spec."""
    for sizes in sorted(Path("sizes").glob("*.txt")):
        spec = f"specs/{sizes.stem}.yaml"
        tune = [sys.executable, "-m", "subtile", "tune", "sweep.yaml", "--sizes", sizes, "-o", spec]
        yield {
            "name": sizes.stem,
            "actions": ["mkdir -p specs", tune],
            "file_dep": ["sweep.yaml", sizes],
            "targets": [spec],
        }


def task_ship():
    """Copy the package. A task that reads a file in out/ waits for the task that writes it."""
    return {
        "actions": ["mkdir -p shipped", "cp %(dependencies)s %(targets)s"],
        "file_dep": [f"out/dist/{TARBALL}"],
        "targets": [f"shipped/{TARBALL}"],
        "clean": True,
    }
