"""How a run looks while it goes: a bar on a terminal, and otherwise a line for each task."""

import sys
from typing import Any

from doit.exceptions import TaskFailed
from doit.reporter import ConsoleReporter


class Progress(ConsoleReporter):  # type: ignore[misc]
    """With `quiet`, it lists no tasks and leaves users' errors to the caller."""

    def __init__(self, *, quiet: bool) -> None:
        super().__init__(sys.stdout, {})
        self._quiet = quiet
        self._tasks: dict[str, Any] = {}
        self._tasks_counted = 0
        self._bar: Any = None
        self._has_reported = False

    def initialize(self, tasks: dict[str, Any], selected_tasks: list[str]) -> None:
        self._tasks = tasks  # doit adds each later stage's tasks to this

    def execute_task(self, task: Any) -> None:
        if not (self._quiet or sys.stderr.isatty()):
            super().execute_task(task)

    def get_status(self, task: Any) -> None:
        if _kernels(task) and len(self._tasks) != self._tasks_counted and sys.stderr.isatty():
            from tqdm import tqdm

            self._close_bar()
            self._tasks_counted, stage = len(self._tasks), task.subtask_of
            total = sum(_kernels(other) for other in self._tasks.values() if other.subtask_of == stage)
            self._bar = tqdm(total=total, desc=stage, unit=" kernels", leave=False)

    def add_success(self, task: Any) -> None:
        if self._bar is not None:
            self._bar.update(_kernels(task))

    def skip_uptodate(self, task: Any) -> None:
        if not self._quiet and not task.subtask_of and self._bar is None:
            super().skip_uptodate(task)

    def add_failure(self, task: Any, fail: Any) -> None:
        """Tasks that run together tend to fail for one reason, so only the first is shown."""
        self._close_bar()
        is_users = isinstance(fail, TaskFailed)
        if not self._has_reported and not (is_users and self._quiet):
            print(f"error: {fail.message if is_users else fail.get_msg()}", file=sys.stderr)
            self._has_reported = True

    def complete_run(self) -> None:
        self._close_bar()
        super().complete_run()

    def _close_bar(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None


def _kernels(task: Any) -> int:
    return int((task.meta or {}).get("kernels", 0))
