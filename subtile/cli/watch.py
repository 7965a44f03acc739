"""`--watch`: run a command again whenever something that it read, listed or looked for changes.

Each run is a fork of a process that has only loaded our code, so it starts at once and remembers no input.
"""

import gc
import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import closing, suppress
from importlib import import_module
from multiprocessing.connection import Connection
from os import listdir, stat
from os.path import abspath
from pathlib import Path
from stat import S_ISREG
from typing import Any

import watchfiles

from subtile.build.options import Options
from subtile.build.sources import STAGES, code_digest, is_unchanged_on_disk

Inputs = dict[tuple[str, bool], object]  # by path and whether it was listed, its state then

_PRELOADED = ("spec.loader", "index.writer", "c_runtime.tables", "build.reporting", "debug.shell")
_NO_FILES = ("/proc/", "/sys/", "/dev/")
_BYTECODE = ("__pycache__", ".pyc")
_QUIET_MS = 20  # after which a save is taken to be complete
_LOOK_MS = 500  # for a save that sends no event, as on a network drive


def watch(options: Options, run: Callable[[], int]) -> None:
    options.check()
    _preload()
    inputs: Inputs = {(abspath(options.project / "specs"), True): None}
    while True:
        if not is_unchanged_on_disk("everything"):
            os.execv(sys.executable, sys.orig_argv)
        started = time.monotonic()
        inputs = _in_fork(run, options) or {each: _state(*each) for each in inputs}
        print(f"that took {time.monotonic() - started:.2f} s; watching for changes", file=sys.stderr)
        _wait_for_change(inputs)


def _wait_for_change(inputs: Inputs) -> None:
    """Events only wake us. So a save during the run counts, and a log in the project does not."""
    folders = {Path(path).resolve() if listed else Path(path).resolve().parent for path, listed in inputs}
    timing = {"step": _QUIET_MS, "rust_timeout": _LOOK_MS, "yield_on_timeout": True}
    settings: dict[str, Any] = timing | {"watch_filter": None, "recursive": False}
    with closing(watchfiles.watch(*filter(os.path.isdir, folders), **settings)) as wakings:
        while all(_state(*each) == old for each, old in inputs.items()):
            try:
                next(wakings)
            except (OSError, StopIteration):  # a folder has gone, or the system has no watches left
                time.sleep(_LOOK_MS / 1000)


def _preload() -> None:
    from subtile.codegen.origins import TracedTemplates
    from subtile.codegen.template_files import builtin_texts
    from subtile.codegen.templating import Templates

    for stage in STAGES:  # of the code as it is loaded
        code_digest(stage)
    for name in _PRELOADED:
        import_module(f"subtile.{name}")
    for kind in (Templates, TracedTemplates):
        kind(builtin_texts()).compile_all()
    gc.freeze()


def _in_fork(run: Callable[[], int], options: Options) -> Inputs | None:
    """Run the command, and give its inputs. One that is killed gives none."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.get_context("fork").Process(target=_record, args=(run, options, sender))
    process.start()
    sender.close()
    try:
        inputs: Inputs | None = receiver.recv()
    except EOFError:
        inputs = None
    except KeyboardInterrupt:
        if process.pid and not receiver.poll(1):  # a terminal's Ctrl-C has reached it already
            os.kill(process.pid, signal.SIGINT)
        with suppress(EOFError):
            receiver.recv()
        raise SystemExit(130) from None
    finally:
        process.join()
    if process.exitcode and process.exitcode < 0:
        print(f"error: the run was ended by signal {-process.exitcode}", file=sys.stderr)
    return inputs


def _record(run: Callable[[], int], options: Options, sender: Connection) -> None:
    outputs = (options.out_folder, options.shared_cache, options.junit)
    ignored = (*_NO_FILES, *(f"{abspath(each)}/" for each in outputs if each))
    inputs: Inputs = {}
    made: set[str] = set()  # files and temporary folders

    def note(name: Any, is_listed: bool = False) -> None:
        if isinstance(name, str | bytes | os.PathLike):
            key = abspath(os.fsdecode(name)), is_listed
            if key not in inputs and not f"{key[0]}/".startswith(ignored) and not key[0].endswith(_BYTECODE):
                inputs[key] = None  # first, as listing a folder is an event too
                inputs[key] = _state(*key)

    def on_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "tempfile.mkdtemp" or (event == "open" and arguments[2] & os.O_ACCMODE != os.O_RDONLY):
            made.add(abspath(str(arguments[0])))
        elif event in ("open", "os.listdir", "os.scandir"):
            note(arguments[0], event != "open")

    def noting(function: Callable[..., Any]) -> Callable[..., Any]:
        def noted(path: Any, **keywords: Any) -> Any:
            note(path)
            return function(path, **keywords)

        return noted

    for name, module in list(sys.modules.items()):
        if name.startswith("subtile."):
            note(module.__file__)
    os.stat, os.lstat = noting(os.stat), noting(os.lstat)  # Python has no audit event for these
    sys.addaudithook(on_event)
    try:
        run()
    finally:
        sender.send({key: old for key, old in inputs.items() if not _is_own(key[0], made)})


def _is_own(path: str, made: set[str]) -> bool:
    return any(str(each) in made for each in (path, *Path(path).parents))


def _state(path: str, is_listed: bool) -> object:
    with suppress(OSError, ValueError):
        if is_listed:  # without what editors and Python leave there
            return {
                x for x in listdir(path) if not (x.startswith((".", "#", "__pycache__")) or x.endswith("~"))
            }
        status = stat(path)
        return not S_ISREG(status.st_mode) or (
            status.st_ino,
            status.st_size,
            status.st_mtime_ns,
            status.st_ctime_ns,
        )
    return None
