"""What a doit command line asks for. doit loads the tasks before it tells anyone."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

GOALS = ("plan", "geometry", "asm", "build", "verify", "package", "report")
_INSPECTIONS = ("list", "info")
_OTHER_COMMANDS = ("clean", "dumpdb", "forget", "help", "ignore", "reset-dep", "tabcompletion")
_JOBS = re.compile(r"(?:-n|--process=?)(\d*)")


class Request:
    def __init__(self, words: Sequence[str]) -> None:
        self.jobs: int | None = None
        self._words: list[str] = []
        remaining = iter(words)
        for word in remaining:
            if match := _JOBS.fullmatch(word):
                number = match[1] or next(remaining, "")
                self.jobs = max(1, int(number)) if number.isdecimal() else None
            elif word != "run" and (word.startswith("-") or "=" not in word):
                self._words.append(word)
        command = next((word for word in self._words if word in _INSPECTIONS + _OTHER_COMMANDS), "run")
        self.runs = command == "run"
        self.needs_steps = self.runs or command in _INSPECTIONS

    @property
    def plain_goals(self) -> set[str] | None:
        """The goals to reach, if there is nothing else on the command line."""
        return set(self._words or ["build"]) if set(self._words) <= set(GOALS) else None

    def names(self, task: str, targets: Sequence[str] = ()) -> bool:
        return any(word in targets or fnmatchcase(task, word) for word in self._words)
