"""A HIP runtime whose GPU is our emulator. See docs/run.md.

`forward.c` is the `libamdhip64` that a program loads. It starts `server` in a process of its own and
forwards every call there. The other modules are that process's HIP, a subject each.
"""

from subtile.emulated_hip.library import environment, library_folder
from subtile.emulated_hip.settings import Settings

__all__ = ["Settings", "environment", "library_folder"]
