"""The library that VLLM_SUBTILE names, and all that vLLM's compile cache must know of the plugin.

1           kernels on demand, for each worker's GPU
a path      a built library first, and then kernels on demand
a target    kernels on demand for that target, which the emulator runs if vLLM is on the CPU
"""

import json
import os
from functools import cache
from pathlib import Path
from typing import Any

import torch
from vllm import envs
from vllm.platforms import current_platform

from subtile.base.errors import SubtileError
from subtile.base.version import __version__
from subtile.target import TARGETS
from subtile.torch.libraries import on_device
from subtile.vllm import VARIABLE

# Those of the packed layers, in order. They depend on the weights, and a compiled graph holds them.
FORMATS: list[str] = []


@cache
def library() -> str:
    """Name the library for the operators, which open it at their first call. This touches no GPU."""
    given, arguments = os.environ[VARIABLE].strip(), dict[str, Any]()
    if given.lower() in TARGETS:
        arguments["target"] = given.lower()
    elif given.lower() not in ("1", "true", "on", "yes"):
        if not (path := Path(given).expanduser()).is_dir():
            raise SubtileError(f"{VARIABLE} must be 1, a built library's folder or a target, not {given!r}")
        arguments |= {"path": str(path.absolute()), "jit": True}
    if current_platform.is_rocm():
        arguments["device"] = "hip"
    elif not (current_platform.is_cpu() and arguments):
        raise SubtileError(f"vLLM is on no AMD GPU. On the CPU, {VARIABLE} may name a target to emulate")
    return json.dumps(arguments | ({"batch_invariant": True} if envs.VLLM_BATCH_INVARIANT else {}))


def target() -> str:
    """Give the library's target. Only a worker may ask, once it has its GPU."""
    return on_device(library(), torch.cuda.current_device() if current_platform.is_rocm() else -1).target


def register() -> None:
    """Add the variable to vLLM's own, all of which are part of the compile cache's key."""
    envs.environment_variables[VARIABLE] = lambda: [__version__, library(), *FORMATS]
