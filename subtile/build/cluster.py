"""Running jobs on a Dask cluster. Results come back to us, so its workers need no disk of ours."""

import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import Any

from subtile.base.errors import SubtileError
from subtile.build.jobs import Mismatch, Requirement, Result, run_job

CONNECT_SECONDS = 10
NO_WORKER_SECONDS = 60
_POLL_SECONDS = 2


class ClusterWorkers:
    def __init__(self, address: str) -> None:
        try:
            import distributed
            from distributed.comm.addressing import resolve_address
        except ImportError:
            raise SubtileError("--scheduler needs Dask: pip install 'subtile[dask]'") from None
        self._address = address
        self._lost = (distributed.KilledWorker, CancelledError, OSError)
        self._refused: dict[str, str] = {}
        self._accepted: dict[Requirement, set[str]] = {}
        self._vetting = threading.Lock()
        try:
            resolve_address(address)  # a client with a bad address hangs on its way out
            self._client: Any = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
        except (OSError, ValueError) as error:
            raise SubtileError(f"cannot reach the Dask scheduler at {address}: {error}") from None

    @property
    def slots(self) -> int:
        """Jobs to keep in flight: one running and one waiting for each worker."""
        return 2 * len(self._client.nthreads())

    def run(
        self, need: Requirement, job: Callable[..., Result], *arguments: Any, brief: bool, topic: str = ""
    ) -> Result:
        """Dask itself reruns the job of a worker that dies. Only one that joined late can still mismatch."""
        try:
            while True:
                workers = self._vetted(need)
                future = self._client.submit(
                    _run, need, job, _Opaque(arguments), workers=workers, allow_other_workers=True, pure=False
                )
                try:
                    result: Result = self._wait(future, need)
                    return result
                except Mismatch:
                    self._accepted[need].clear()
        except self._lost as error:
            raise SubtileError(f"the Dask cluster at {self._address} lost a job: {error}") from None

    def close(self) -> None:
        self._client.close()

    def _wait(self, future: Any, need: Requirement) -> Any:
        while True:
            try:
                return future.result(timeout=_POLL_SECONDS)
            except TimeoutError:
                self._vetted(need)  # raises once no worker is left to wait for

    def _vetted(self, need: Requirement) -> list[str]:
        """List the live workers that would compute what our keys promise."""
        with self._vetting:
            accepted = self._accepted.setdefault(need, set())
            live = self._live_workers()
            if new := sorted(live - accepted - self._refused.keys()):
                for worker, error in self._client.run(need.check, workers=new, on_error="return").items():
                    if error is None:
                        accepted.add(worker)
                    elif not isinstance(error, OSError):  # which only means that it has gone
                        self._refused[worker] = str(error)
                        print(f"warning: refused the Dask worker {worker}: {error}", file=sys.stderr)
            if live <= self._refused.keys():
                reasons = "".join(f"\n  {worker}: {self._refused[worker]}" for worker in sorted(live))
                raise SubtileError(f"every Dask worker was refused:{reasons}")
            return sorted(live - self._refused.keys())

    def _live_workers(self) -> set[str]:
        deadline = time.monotonic() + NO_WORKER_SECONDS
        while not (workers := set(self._client.nthreads())):
            if time.monotonic() > deadline:
                raise SubtileError(
                    f"the Dask cluster at {self._address} had no worker for {NO_WORKER_SECONDS} s"
                )
            time.sleep(0.2)
        return workers


class _Opaque:
    """Keeps Dask from searching a job's arguments for tasks and keys."""

    def __init__(self, value: tuple[Any, ...]) -> None:
        self.value = value


def _run(need: Requirement, job: Callable[..., Result], arguments: _Opaque) -> Result:
    return run_job(need, job, *arguments.value)
