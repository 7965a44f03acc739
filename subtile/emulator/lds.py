"""The local data share of a batch of workgroups. `ops/lds_access.py` reads and writes it."""

import numpy as np

from subtile.emulator.checks.races import LdsLog
from subtile.emulator.memory import Windows
from subtile.emulator.targets import Counters


class Lds:
    def __init__(
        self, size: int, workgroups: int, waves_per_workgroup: int, counters: Counters, checks: frozenset[str]
    ) -> None:
        self.size = size
        self.stride = size + -size % 16 + 16
        """Bytes from one workgroup's share to the next one's."""
        self.data = Windows(np.zeros(workgroups * self.stride, np.uint8))
        unwritten = 0xFF if "uninitialised" in checks else 0
        self.taint = Windows(np.full(workgroups * self.stride, unwritten, np.uint8))
        self.log = (
            LdsLog(self.stride, workgroups, waves_per_workgroup, counters) if "race" in checks else None
        )
