"""How far a stage has come: a bar on a terminal, and elsewhere a line now and then."""

import sys
import threading
import time
from typing import Any

_QUIET_SECONDS = 10


class Meter:
    def __init__(self, stage: str, total: int, unit: str = "kernels") -> None:
        self._stage, self._total, self._unit = stage, total, unit
        self._done, self._last_line = 0, time.monotonic()
        self._bar: Any = None
        self._lock = threading.Lock()

    def advance(self, count: int) -> None:
        with self._lock:
            self._done += count
            if self._done >= self._total:
                self.close()
            elif sys.stderr.isatty():
                self._draw()
            elif time.monotonic() > self._last_line + _QUIET_SECONDS:
                self._last_line = time.monotonic()
                print(f"{self._stage}: {self._done:,} of {self._total:,} {self._unit}", file=sys.stderr)

    def close(self) -> None:
        self._total = 0  # so that work still under way draws no more
        if self._bar is not None:
            self._bar.close()

    def _draw(self) -> None:
        if self._bar is None:
            from tqdm import tqdm

            self._bar = tqdm(total=self._total, desc=self._stage, unit=f" {self._unit}", leave=False)
        self._bar.update(self._done - self._bar.n)
