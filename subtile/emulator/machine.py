"""Drives the core through a launch: answers it whenever it stops, and lends it more threads if that pays."""

import ctypes
import os
import resource
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from subtile.emulator.hardware import VGPR, Array
from subtile.emulator.memory import Initcheck, Watch
from subtile.emulator.messages import Messages
from subtile.emulator.native import LaunchFacts, Report, Stop, allocated, core, out_of_memory
from subtile.emulator.observer import Observer, StoppedWave, traced
from subtile.emulator.program import Program

Breakpoints = Mapping[int, Callable[[StoppedWave], None] | None]
"""By address. The values may change during a launch, and None lets waves pass."""

SMALLEST_SHARED = 0.15
"""The CPU seconds that a launch must have left for threads to be worth starting."""
_SHARE = 1 << 19  # instructions that a thread runs before its work is committed
_ADDRESS_SPACE_PER_THREAD = 1 << 29

_idle: list[int] = []


@contextmanager
def _machine() -> Iterator[int]:
    """Borrow a machine. They are kept, as their memory is slow to get afresh."""
    try:
        machine = _idle.pop()
    except IndexError:
        machine = allocated(core().machine_new())
    try:
        yield machine
    finally:
        core().machine_reset(machine)
        _idle.append(machine)


def _usable_cores() -> int:
    cores, (limit, _) = len(os.sched_getaffinity(0)), resource.getrlimit(resource.RLIMIT_AS)
    return cores if limit == resource.RLIM_INFINITY else min(cores, limit // _ADDRESS_SPACE_PER_THREAD)


def _view(address: int, kind: Any, *shape: int) -> Array:
    return np.ctypeslib.as_array(ctypes.cast(address, ctypes.POINTER(kind)), shape)


@dataclass
class Run:
    program: Program
    facts: LaunchFacts
    messages: Messages
    observer: Observer | None
    breakpoints: Breakpoints
    initcheck: Initcheck | None
    threads: int | None
    watch: Watch | None
    _seconds: float = 0  # of CPU, in the core

    def finish(self) -> int:
        """Run the launch to its end or its first fault, and count its instructions."""
        with _machine() as machine:
            core().machine_start(machine, ctypes.addressof(self.facts))
            report = Report.from_address(machine)
            patience = next_try = 1
            while (stop := self._run(machine)) in (Stop.PAUSE, Stop.BETWEEN):
                if stop == Stop.BETWEEN and not (next_try := next_try - 1):
                    # Workgroups that talk to each other make sharing fail, so it is tried ever more rarely.
                    next_try = patience = 1 if self._share(machine, report) else 4 * patience
            if self.initcheck and report.unwritten_read.kind:
                self.initcheck.report(self.messages.fault(report.unwritten_read, report))
            if stop == Stop.FAULT:
                raise self.messages.fault(report.fault, report)
            if stop == Stop.OUT_OF_MEMORY:
                raise out_of_memory()
            return int(report.executed)

    def _run(self, machine: int) -> int:
        report, run = Report.from_address(machine), core().machine_run
        while True:
            start = time.thread_time()
            stop: int = run(machine)
            self._seconds += time.thread_time() - start
            if self.observer is not None and report.steps.size:
                for wave, steps in traced(report, self.program.instructions, self.facts.kernel.wave_size):
                    self.observer(*self.messages.identify(wave), steps)
            if self.watch and report.watched_store.kind:
                self.watch.report(self.messages.fault(report.watched_store, report))
                report.watched_store.kind = b""
            if stop == Stop.NEEDS_EDGE:
                self.program.connect(report.node, report.address, report.issue_mode)
            elif stop == Stop.BREAKPOINT:
                if callback := self.breakpoints[report.address]:
                    callback(self._stopped_wave(report))
            else:
                return stop

    def _stopped_wave(self, report: Report) -> StoppedWave:
        kernel = self.facts.kernel
        vectors = _view(report.vectors, ctypes.c_uint32, kernel.vgprs + kernel.agprs, kernel.wave_size)
        return StoppedWave(
            *self.messages.identify(report.wave),
            self.program.block_at(report.address, report.issue_mode).instructions[0],
            _view(report.scalars, ctypes.c_uint32, VGPR),
            vectors[: kernel.vgprs],
            vectors[kernel.vgprs :],
            _view(report.lds, ctypes.c_uint8, self.facts.lds_bytes),
        )

    def _share(self, machine: int, report: Report) -> bool:
        """Run workgroups on several threads, as core/speculation.c tells. Returns whether most were kept."""
        total, each = self.facts.workgroups, report.executed // report.dispatched + 1
        threads = min(self.threads or _usable_cores(), total - report.dispatched)
        is_small = self._seconds * (total / report.dispatched - 1) < SMALLEST_SHARED
        if threads < 2 or is_small or self.observer is not None or self.breakpoints or self.watch:
            return False
        rounds, is_over = 0, threading.Event()
        with ExitStack() as stack:
            helpers = [stack.enter_context(_machine()) for _ in range(threads)]
            pool = stack.enter_context(ThreadPoolExecutor(threads))
            stack.callback(is_over.set)
            while (start := report.dispatched) < total:
                count = min(_SHARE // each + 1, -(-(total - start) // threads))
                shares = list(zip(helpers, range(start, total, count), strict=False))
                for helper, first in shares:
                    core().machine_speculate(helper, machine, first, min(count, total - first))
                list(pool.map(lambda share: self._speculate(share[0], is_over), shares))
                for helper, first in shares:
                    if core().machine_commit(machine, helper) == Stop.OUT_OF_MEMORY:
                        raise out_of_memory()
                    if report.dispatched < min(first + count, total):
                        return rounds > 1
                rounds += 1
        return True

    def _speculate(self, helper: int, is_over: threading.Event) -> None:
        while self._run(helper) in (Stop.PAUSE, Stop.BETWEEN) and not is_over.is_set():
            pass
