"""An emulated GPU in the test's own process, called through ctypes."""

import ctypes
import os
import shutil
from unittest import mock

import numpy as np

from subtile.emulated_hip import environment, library_folder
from subtile.emulated_hip.errors import Status

TO_DEVICE, TO_HOST = 1, 2


def start_gpu(folder, settings):
    """The path of a `libamdhip64` that is loaded and has a GPU of its own, which lasts as long as we do."""
    path = shutil.copy(library_folder() / "libamdhip64.so", folder / "emulated-hip.so")
    with mock.patch.dict(os.environ, environment(settings)):
        ctypes.CDLL(path).hipInit(0)
    return str(path)


class Hip:
    """`hip.Malloc(...)` calls `hipMalloc` and returns its status. Arrays are passed by address."""

    def __init__(self, path):
        self.library = ctypes.CDLL(path)

    def __getattr__(self, name):
        return lambda *arguments: Status(self.library[f"hip{name}"](*map(word, arguments)))

    def new(self, name, *arguments):
        """The result of a function whose first argument receives it."""
        out = np.zeros(1, np.uint64)
        assert getattr(self, name)(out, *arguments) == Status.Success
        return int(out[0])

    def upload(self, array):
        address = self.new("Malloc", array.nbytes)
        assert self.Memcpy(address, array, array.nbytes, TO_DEVICE) == Status.Success
        return address

    def download(self, address, like):
        array = np.empty_like(like)
        assert self.Memcpy(array, address, array.nbytes, TO_HOST) == Status.Success
        return array


def word(value):
    value = value.ctypes.data if isinstance(value, np.ndarray) else value
    return ctypes.c_void_p(value) if isinstance(value, int) else value
