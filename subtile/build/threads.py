"""The threads that all tasks hand their work to, so that one shard can keep every worker busy."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

Item = TypeVar("Item")
Result = TypeVar("Result")


class Threads:
    def __init__(self, slots: int) -> None:
        self._slots = slots

    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """Give the results in order. After a failure, the items that have not started never do."""
        if self._slots == 1:
            return map(work, items)
        return self._pool.map(work, items)

    def close(self) -> None:
        if "_pool" in vars(self):
            self._pool.shutdown(wait=False, cancel_futures=True)

    @cached_property
    def _pool(self) -> "ThreadPoolExecutor":
        from concurrent.futures import ThreadPoolExecutor

        return ThreadPoolExecutor(self._slots)
