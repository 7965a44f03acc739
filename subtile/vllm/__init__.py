"""A plugin that puts vLLM's GEMMs on subtile's kernels. vLLM calls `register` in each of its processes.

`setting` reads the variable that switches it on. `linear` and `experts` have the kernels, as vLLM sees them.
"""

import os
from functools import cache
from importlib.metadata import version

from subtile.base.errors import SubtileError

VARIABLE = "VLLM_SUBTILE"
_SERIES = "0.36."  # vLLM has no public way to put a kernel before its own, and the private ones change


def register() -> None:
    if os.environ.get(VARIABLE, "").strip().lower() not in ("", "0", "false", "off", "no"):
        _register()


@cache
def _register() -> None:
    if not (found := version("vllm")).startswith(_SERIES):
        raise SubtileError(f"{VARIABLE} needs vLLM {_SERIES}*, not {found}: pip install 'subtile[vllm]'")
    from subtile.vllm import experts, linear, setting

    setting.register()
    linear.register()
    experts.register()
