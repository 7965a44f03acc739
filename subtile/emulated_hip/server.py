"""The process that answers one program's HIP calls, until that program ends."""

import inspect
import json
import os
import socket
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from subtile.emulated_hip import device, kernels, memory, streams  # noqa: F401  (they fill HANDLERS)
from subtile.emulated_hip.arena import Arena
from subtile.emulated_hip.errors import Failure, Status
from subtile.emulated_hip.gpu import HANDLERS, Gpu, Handler, Int
from subtile.emulated_hip.program import Call, Program
from subtile.emulated_hip.settings import Settings

_SOCKET, _ARENA = 3, 4  # descriptors, as forward.c sets them


def main() -> None:
    settings = Settings(**json.loads(sys.argv[1]))
    os.closerange(_ARENA + 1, 1024)  # the program's own, whose readers may be waiting for them to close
    with suppress(EOFError, ConnectionError):
        program = Program(socket.socket(fileno=_SOCKET))
        settings = settings._replace(memory=min(settings.memory, os.fstat(_ARENA).st_size))
        gpu = Gpu(settings, program, Arena(_ARENA, program.arena_address, settings.memory))
        while True:
            call = program.next_call()
            if call.function == "exit":
                memory.report_leaks(gpu)
                program.finish_call(0)
                continue
            result = _answer(gpu, call)
            if settings.trace:
                _trace(settings.trace, {"function": call.function, "result": result} | gpu.details)
            program.finish_call(result)


def _answer(gpu: Gpu, call: Call) -> int:
    gpu.thread, gpu.details = gpu.threads[call.thread], {}
    try:
        if (handler := HANDLERS.get(call.function)) is None:
            raise Failure(Status.NotSupported, "the emulated GPU does not support this function")
        return (
            handler(gpu, *(word & mask for word, mask in zip(call.words, _masks(handler), strict=False))) or 0
        )
    except Failure as failure:
        if failure.report:
            print(f"subtile run: {call.function}: {failure.report}", file=sys.stderr)
        if failure.status is not Status.NotReady:
            gpu.thread.last_error = failure.status
        return failure.status


@cache
def _masks(handler: Handler) -> list[int]:
    _, *parameters = inspect.signature(handler).parameters.values()
    return [(1 << (32 if parameter.annotation is Int else 64)) - 1 for parameter in parameters]


def _trace(path: str, record: dict[str, object]) -> None:
    with Path(path).open("a") as file:
        file.write(json.dumps(record) + "\n")
