"""What doit prints while it runs: a line for each task, unless a terminal shows a bar instead."""

import sys
from typing import Any

from doit.exceptions import TaskFailed
from doit.reporter import ConsoleReporter

from subtile.build.request import GOALS


class Progress(ConsoleReporter):  # type: ignore[misc]
    """With `quiet`, it lists no tasks and leaves users' errors to the caller."""

    def __init__(self, *, quiet: bool) -> None:
        super().__init__(sys.stdout, {})
        self._quiet = quiet
        self._selected: set[str] = set()
        self._has_reported = False

    def initialize(self, tasks: dict[str, Any], selected_tasks: list[str]) -> None:
        self._selected = {*GOALS, *selected_tasks}

    def execute_task(self, task: Any) -> None:
        if not self._quiet and (task.name in self._selected or (task.subtask_of and not sys.stderr.isatty())):
            super().execute_task(task)

    def skip_uptodate(self, task: Any) -> None:
        if not self._quiet and task.name in self._selected:
            super().skip_uptodate(task)

    def add_failure(self, task: Any, fail: Any) -> None:
        """Tasks that run together tend to fail for one reason, so only the first is shown."""
        is_users = isinstance(fail, TaskFailed)
        if not self._has_reported and not (is_users and self._quiet):
            erase_bar = "\r\033[K" * sys.stderr.isatty()
            print(f"{erase_bar}error: {fail.message if is_users else fail.get_msg()}", file=sys.stderr)
            self._has_reported = True
