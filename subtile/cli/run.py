import os
import signal
from argparse import REMAINDER, ArgumentParser, Namespace
from pathlib import Path

from subtile.base.checks import CHECKS, RULES
from subtile.base.errors import SubtileError
from subtile.base.target_ids import processor_of
from subtile.contract.kernel import MOST_COMPUTE_UNITS
from subtile.emulated_hip import Settings, environment
from subtile.emulated_hip.products import PRODUCTS
from subtile.emulated_hip.settings import REPORTS


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--target", required=True, metavar="GPU", help="the GPU to emulate")
    add("--compute-units", type=int, metavar="N", help="(default: those of the whole GPU)")
    add("--deferred", action="store_true", help="run work only once the program waits for it")
    add("--replay", action="store_true", help="emulate equal launches of the program's own once")
    add("--unchecked", action="append", choices=CHECKS + RULES + REPORTS, help="turn a check off; repeatable")
    add("--trace", type=Path, metavar="FILE", help="write a line of JSON for each HIP call")
    add("program", nargs=REMAINDER, metavar="-- PROGRAM ARGS")


def run(arguments: Namespace) -> None:
    """Becomes the program, so that its exit status and signals are the command's."""
    command = arguments.program[arguments.program[:1] == ["--"] :]
    target, units = processor_of(arguments.target), arguments.compute_units
    if not command:
        raise SubtileError("name a program, as in: subtile run --target gfx942 -- ./my-program")
    if target not in PRODUCTS:
        raise SubtileError(f"unknown target {arguments.target!r}: choose from {', '.join(PRODUCTS)}")
    if units is not None and not 1 <= units <= MOST_COMPUTE_UNITS:
        raise SubtileError(f"the number of compute units must be from 1 to {MOST_COMPUTE_UNITS}, not {units}")
    trace = None
    if arguments.trace:
        arguments.trace.write_text("")
        trace = str(arguments.trace.absolute())
    off = arguments.unchecked or ()
    unchecked = tuple(name for name in off if name not in REPORTS)
    reports = tuple(name for name in REPORTS if name not in off)
    settings = Settings(
        target,
        units,
        deferred=arguments.deferred,
        replay=arguments.replay,
        unchecked=unchecked,
        reports=reports,
        trace=trace,
    )
    variables = os.environ | environment(settings)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, variables)
    except (OSError, ValueError) as error:
        raise SubtileError(f"cannot run {command[0]!r}: {getattr(error, 'strerror', error)}") from error
