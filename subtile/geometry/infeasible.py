"""How geometry refuses a solution."""

from subtile.base.errors import SubtileError


class Infeasible(SubtileError):
    """The hardware cannot run a solution. `key` is the spec key to blame, `nearest` a value that might do."""

    def __init__(self, key: str, rule: str, nearest: str | None = None) -> None:
        super().__init__(key, rule, nearest)
        self.key, self.rule, self.nearest = key, rule, nearest

    def __str__(self) -> str:
        return f"{self.key}: {self.rule}" + (f" (try {self.nearest})" if self.nearest else "")
