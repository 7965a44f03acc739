"""doit's `run` without its plugins. Our command uses none, and each search reads all installed packages."""

from typing import Any

from doit.cmd_run import Run
from doit.dependency import SqliteDB
from doit.doit_cmd import DoitMain
from doit.plugin import PluginDict


class _Run(Run):  # type: ignore[misc]
    name = "run"

    def get_reporters(self) -> dict[str, Any]:
        return {}  # the configuration holds ours

    def get_backends(self) -> dict[str, Any]:
        return {"sqlite3": SqliteDB}


class PlainDoit(DoitMain):  # type: ignore[misc]
    def get_cmds(self) -> PluginDict:
        return PluginDict(run=_Run)
