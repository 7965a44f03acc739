"""A GPU that is used from a child process, so that a kernel's fault ends only that process.

ROCr aborts a process whose kernel touches unmapped memory. Where it does not, every later HIP call fails.
"""

import ctypes
import os
import pickle
import select
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from functools import cache
from typing import IO, Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from subtile.base.errors import SubtileError
from subtile.runtime.call import Array, Launch, Memory, written_arrays
from subtile.runtime.hip import ALIGNMENT, HipDevice
from subtile.runtime.hip_api import KernelFault

_START = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"
_MOST_SECONDS = 300  # for one problem, before its kernel is taken to hang
_MOST_SHOWN = 2000  # bytes of what the process printed


class IsolatedGpu:
    def __init__(self, target: str) -> None:
        self._target, self._resources = target, ExitStack()
        self._process: Any = None

    def run(self, code_object: bytes, launches: list[Launch], output: Memory | None) -> None:
        """Run the launches, or raise `KernelFault`. The run after a fault starts a new process."""
        if self._process is None:
            self._printed = self._resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            self._process = subprocess.Popen(
                [sys.executable, "-c", _START, *sys.path],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._printed,
            )
            self._ask(self._target, SubtileError)  # no kernel is to blame if the GPU does not open
        results = self._ask((code_object, launches, output), KernelFault)
        for array, result in zip(written_arrays(launches, output), results, strict=True):
            array[...] = result

    def close(self) -> None:
        if process := self._process:
            self._process = None
            process.kill()
            with self._resources, suppress(OSError), process:
                pass  # closes its pipes and waits

    def _ask(self, request: object, if_it_ends: type[SubtileError]) -> Any:
        process = self._process
        try:
            _Pickler(process.stdin).dump(request)
            process.stdin.flush()
            if select.select([process.stdout], [], [], _MOST_SECONDS)[0]:
                reply = pickle.load(process.stdout)
            else:
                reply = if_it_ends(f"the GPU did not finish in {_MOST_SECONDS} s")
        except (EOFError, OSError, pickle.UnpicklingError):
            reply = if_it_ends(f"the process on the GPU ended with status {process.wait()}")
        except BaseException:
            self.close()  # or its reply would answer the next request
            raise
        if not isinstance(reply, SubtileError):
            return reply
        self._printed.seek(0)
        printed = self._printed.read()[-_MOST_SHOWN:].decode(errors="replace")
        self.close()
        raise type(reply)(f"{reply}\n{printed}".strip())


gpu_for = cache(IsolatedGpu)


class _Pickler(pickle.Pickler):
    """Keeps an array's strides, the bytes between its rows and its alignment, which a kernel can all tell."""

    def reducer_override(self, value: object) -> Any:
        if not isinstance(value, np.ndarray):
            return NotImplemented
        start, end = byte_bounds(value)
        layout = value.shape, value.dtype, value.ctypes.data - start, value.strides
        span = bytes((ctypes.c_char * (end - start)).from_address(start))
        return _restored, (span, start % ALIGNMENT, *layout)


def _restored(span: bytes, skew: int, shape: Any, dtype: Any, first: int, strides: Any) -> Array:
    room = np.empty(len(span) + ALIGNMENT, np.uint8)
    placed = room[(skew - room.ctypes.data) % ALIGNMENT :][: len(span)]
    placed[...] = np.frombuffer(span, np.uint8)
    return np.ndarray(shape, dtype, placed, first, strides)


def serve() -> None:
    """Open the GPU and run launches on it, until the parent's pipe closes or a call fails."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # HIP may print
    with suppress(EOFError, BrokenPipeError):
        try:
            gpu = HipDevice(pickle.load(sys.stdin.buffer))
            _reply(replies, None)
            while True:
                code_object, launches, output = pickle.load(sys.stdin.buffer)
                gpu.run(code_object, launches, output)
                _reply(replies, written_arrays(launches, output))
        except SubtileError as error:
            _reply(replies, error)


def _reply(replies: IO[bytes], value: object) -> None:
    pickle.dump(value, replies)
    replies.flush()
