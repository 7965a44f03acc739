"""The `-o` of commands whose result takes long to make, and may be printed instead."""

import os
import sys
import time
from argparse import ArgumentParser
from contextlib import ExitStack, suppress
from pathlib import Path

from subtile.base.errors import SubtileError
from subtile.base.user_files import write_output

_READER_SECONDS = 3


def add_output(parser: ArgumentParser, help_text: str) -> None:
    parser.add_argument("-o", "--output", type=_file, metavar="FILE", help=help_text)


def holds_data(path: Path | None) -> bool:
    """Refuse an output that cannot be written, and tell whether writing it would replace anything."""
    if path is None:
        return False
    real = Path(os.path.realpath(path))
    if path.is_dir() or not (path.exists() or real.parent.is_dir()):
        why = "it is a folder" if path.is_dir() else f"{path.parent} is not a folder"
        raise SubtileError(f"cannot write {path}: {why}")
    if not os.access(path if path.exists() else real.parent, os.W_OK):
        raise SubtileError(f"cannot write {path}: permission denied")
    return path.is_file() and path.stat().st_size > 0


def deliver(path: Path | None, text: str) -> None:
    """Write the result. If there is no path, or writing fails, print it, so that it is never lost."""
    if path is None:
        sys.stdout.write(text)
        return
    try:
        with ExitStack() as stack:
            if path.is_fifo():
                stack.callback(os.close, _open_once_read(path))
            write_output(path, text.encode())
    except SubtileError as error:
        sys.stdout.write(text)
        raise SubtileError(f"{error}; the result was printed instead") from None


def _open_once_read(pipe: Path) -> int:
    for _ in range(10 * _READER_SECONDS):
        with suppress(OSError):
            return os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)
        time.sleep(0.1)
    raise SubtileError(f"no program reads the pipe {pipe}")


def _file(text: str) -> Path | None:
    """Give None for the standard output, which then carries nothing but the result."""
    return None if text in ("-", "/dev/stdout", "/dev/fd/1") else Path(text)
