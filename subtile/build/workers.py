"""Where jobs run on this machine.

The build's threads decide how many run at once; each hands its job to a process and waits. These processes
are plain children on pipes. Unlike a `multiprocessing` pool's, they do not import the user's main
script, and they end when a killed build's pipes close.
"""

import atexit
import ctypes
import gc
import os
import pickle
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from subtile.base.errors import SubtileError
from subtile.base.user_code import NewInputs
from subtile.build.jobs import Mismatch, Requirement, Result, run_job

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_START = "import sys; sys.path[:] = sys.argv[1:]; from subtile.build.workers import serve; serve()"
if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

Item = TypeVar("Item")


class LocalWorkers:
    def __init__(self) -> None:
        self._all: list[subprocess.Popen[bytes]] = []
        self._idle: list[tuple[str, subprocess.Popen[bytes]]] = []  # each after the topic of its last job
        self._choosing = threading.Lock()
        self._is_closed = False

    def run(
        self, need: Requirement, job: Callable[..., Result], *arguments: Any, brief: bool, topic: str = ""
    ) -> Result:
        """Run a job in a worker that knows its `topic`, or here if it is too `brief` to start one for."""
        try:
            if brief or threading.current_thread() is threading.main_thread():
                return run_job(need, job, *arguments)
            result: Result = self._in_process((need, job, *arguments), topic)
            return result
        except Mismatch as why:
            raise SubtileError(f"subtile changed during the build ({why}): run it again") from None

    def close(self) -> None:
        self._is_closed = True
        for process in self._all:
            process.kill()
            with suppress(OSError), process:
                pass  # closes its pipes and waits

    def _take_idle(self, topic: str) -> "subprocess.Popen[bytes] | None":
        with self._choosing:
            known = [place for place, (last, _) in enumerate(self._idle) if last == topic]
            return self._idle.pop(known[-1] if known else 0)[1] if self._idle else None

    def _in_process(self, request: tuple[Any, ...], topic: str) -> Any:
        process = self._take_idle(topic) or self._start()
        try:
            pickle.dump(request, process.stdin)  # type: ignore[arg-type]
            process.stdin.flush()  # type: ignore[union-attr]
            result, error = pickle.load(process.stdout)  # type: ignore[arg-type]
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            raise SubtileError(f"a worker process ended early, with status {process.wait()}") from None
        self._idle.append((topic, process))
        if error:
            raise error
        return result

    def _start(self) -> "subprocess.Popen[bytes]":
        if self._is_closed:
            raise SubtileError("the build has stopped")
        process = subprocess.Popen(
            [sys.executable, "-c", _START, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={"OPENBLAS_NUM_THREADS": "1", **os.environ},
            process_group=0,  # Ctrl-C is for the build to handle
        )
        self._all.append(process)
        return process


def free_memory_rarely() -> None:
    """Suit memory management to a build. Only a process that is ours may choose this.

    The generator makes millions of small values and few cycles. The verifier makes and frees large arrays,
    whose pages glibc would hand back each time, and then fault in again.
    """
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 128 << 20)
    gc.set_threshold(5_000_000, 20, 20)
    atexit.register(gc.freeze)  # collecting all that the generator remembers would take seconds


def serve() -> None:
    """Answer jobs from stdin until it closes."""
    free_memory_rarely()
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a user's fragment may print
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError), replies:
        while True:
            pickle.dump(_answer(pickle.load(sys.stdin.buffer)), replies)
            replies.flush()


def _answer(request: tuple[Any, ...]) -> tuple[Any, Exception | None]:
    try:
        return run_job(*request), None
    except (Mismatch, NewInputs, OSError) as error:
        return None, error
    except SubtileError as error:
        return None, SubtileError(str(error))  # a subclass may not survive pickling
    except Exception:
        return None, RuntimeError(f"in a worker process:\n{traceback.format_exc()}")


class Threads:
    """The threads that all steps hand their work to, so that one shard can keep every worker busy."""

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
