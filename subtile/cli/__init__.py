"""The `subtile` command. See docs/commands.md.

A command is one module with `configure(parser)` and `run(arguments)`, and one row in `COMMANDS`.
Only the chosen command's module is imported.
"""

import argparse
import os
import sys
from collections.abc import Callable, Sequence
from importlib import import_module

from subtile.base.errors import SubtileError, lacking
from subtile.base.version import __version__

# name: (module, summary)
COMMANDS = {
    "init": ("init", "write a starter project"),
    "build": ("build", "build out/lib and out/fat from specs/"),
    "verify": ("verify", "build, then check each kernel"),
    "package": ("package", "verify, then write out/dist"),
    "merge": ("merge", "verify, then add the kernels to a copy of hipBLASLt's or rocBLAS's"),
    "report": ("views", "build, then model and draw the kernels in out/report.html"),
    "geometry": ("views", "write each solution's geometry in out/geometry"),
    "asm": ("views", "write each solution's assembly in out/asm"),
    "list": ("solutions", "list the solutions and their resources"),
    "show": ("show", "print one kernel's assembly or geometry"),
    "explain": ("explain", "say what would be rebuilt, and why"),
    "import-tensile": ("import_tensile", "turn Tensile logic files into specs"),
    "export-tensile": ("export_tensile", "verify, then write kernels for hipBLASLt's own build"),
    "select": ("select", "say which solution a problem gets, and why"),
    "bench": ("bench", "time the kernels on a GPU"),
    "calibrate": ("calibrate", "fit the speed model to timings from a GPU"),
    "run": ("run", "run a HIP program on an emulated GPU"),
    "debug": ("debug", "run one problem with breakpoints, and show registers and LDS"),
    "profile": ("profile", "model one kernel's cycles and stalls"),
    "tune": ("tune", "write a spec of the fastest candidates for some sizes"),
    "cover": ("cover", "write specs of the few kernels that serve whole grids of problems"),
    "cache": ("cache", "show the cache's size, or trim it"),
    "clean": ("clean", "remove what builds made"),
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    return _exit_status(lambda: _run(_parse(words)))


def _run(arguments: argparse.Namespace) -> None:
    if getattr(arguments, "llvm", None):
        from subtile.toolchain.search import preferring

        with preferring(arguments.llvm):
            return _run_or_watch(arguments)
    return _run_or_watch(arguments)


def _run_or_watch(arguments: argparse.Namespace) -> None:
    if getattr(arguments, "watch", False):
        from subtile.cli.common import options_from
        from subtile.cli.watch import watch

        watch(options_from(arguments), lambda: _exit_status(lambda: arguments.run(arguments)))
    else:
        arguments.run(arguments)


def _exit_status(command: Callable[[], None]) -> int:
    try:
        command()
        sys.stdout.flush()
    except BrokenPipeError:  # as in `subtile list | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (SubtileError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except ModuleNotFoundError as error:
        if (error.name or "subtile").startswith("subtile"):
            raise
        print(f"error: {lacking('this command', str(error.name))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return 130
    return 0


def _parse(words: list[str]) -> argparse.Namespace:
    if not words or words[0] not in COMMANDS:
        overview = _overview()
        overview.parse_args(words)  # prints the help, the version or the mistake
        overview.error("name a command first")
    name, *rest = words
    module_name, summary = COMMANDS[name]
    module = import_module(f"{__name__}.{module_name}")
    parser = argparse.ArgumentParser(prog=f"subtile {name}", description=summary, allow_abbrev=False)
    module.configure(parser)
    parser.set_defaults(run=module.run, command=name)
    arguments, unplaced = parser.parse_known_args(rest)
    if not unplaced:
        return arguments
    # Names and sizes may stand between flags, except in `run`, whose last words are another program's.
    return parser.parse_args(rest) if name == "run" else parser.parse_intermixed_args(rest)


def _overview() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="subtile", description="Build AMD GPU GEMM kernel libraries.")
    parser.add_argument("--version", action="version", version=f"subtile {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, (_, summary) in COMMANDS.items():
        commands.add_parser(name, help=summary)
    return parser
