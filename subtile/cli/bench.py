"""`subtile bench`"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from subtile.base.errors import SubtileError, Unsupported
from subtile.build.options import parse_size
from subtile.cli import outputs, sizes
from subtile.contract.keys import spell
from subtile.contract.utilities import GEMM
from subtile.index import Entry, Index
from subtile.index.reader import open_index
from subtile.runtime.bench import dense_problem, timing_call
from subtile.runtime.call import launches
from subtile.runtime.hip import HipDevice
from subtile.runtime.hip_timing import ROTATING_BYTES, graph_microseconds
from subtile.runtime.problem import broken_limit
from subtile.runtime.timings import Timing, read_timings, timings_text

_USUAL_SIZES = [(4096, 4096, 4096), (1024, 1024, 1024), (8192, 32, 8192), (32, 8192, 8192)]


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("sizes", nargs="*", type=sizes.size, metavar="MxNxK", help="default: large, medium and skinny ones")
    sizes.add_library(parser)
    add("--match", default="*", metavar="PATTERN", help="only solutions with such names")
    add("--repeats", type=sizes.positive, default=20, metavar="N", help="launches to average")
    add(
        "--rotate",
        type=parse_size,
        default=ROTATING_BYTES,
        metavar="SIZE",
        help="memory to rotate through (default: 512M)",
    )
    add("-o", dest="timings", type=Path, metavar="FILE", help="add to it, for selection")


def run(arguments: Namespace) -> None:
    earlier = _earlier(arguments.timings)
    device = HipDevice()
    index = open_index(sizes.library_folder(arguments), device.target)
    entries = [entry for entry in index if fnmatchcase(entry.name, arguments.match)]
    entries = [entry for entry in entries if entry.info.solution.problem.kernel == GEMM]
    if not entries:
        raise SubtileError(f"no {index.target} solution matches {arguments.match!r}")
    if any(0 in size for size in arguments.sizes):
        raise SubtileError("there is nothing to time in a size with a 0")
    timings: list[Timing] = []
    try:
        timings.extend(_timings(device, index, entries, arguments))
    finally:  # an interrupted run keeps what it has measured
        if arguments.timings and timings:
            latest = {each._replace(microseconds=0): each for each in (*earlier, *timings)}
            outputs.deliver(arguments.timings, timings_text(latest.values()))
    if not timings:
        raise Unsupported("no solution can run any of these sizes")


def _earlier(path: Path | None) -> list[Timing]:
    """Read the output's timings, which are kept unless they are measured again."""
    return read_timings(path) if path and outputs.holds_data(path) else []


def _timings(device: HipDevice, index: Index, entries: list[Entry], arguments: Namespace) -> Iterator[Timing]:
    # All are read now, since a build may replace them while this runs.
    code_objects = {file: index.load_code_object(file) for file in {entry.code_object for entry in entries}}
    width = max(len(entry.name) for entry in entries)
    for m, n, k in arguments.sizes or _USUAL_SIZES:
        print(f"{index.target} {spell((m, n, k))}, batch {arguments.batch}")
        for entry in entries:
            problem = dense_problem(entry.info, m, n, k, arguments.batch)
            if reason := broken_limit(entry.info, problem):
                print(f"  {entry.name:{width}}  skipped: {reason}")
                continue
            call = timing_call(entry.info, problem)._replace(compute_units=device.compute_units)
            work = launches(entry.info, call)
            time = graph_microseconds(
                device, code_objects[entry.code_object], work, arguments.repeats, arguments.rotate
            )
            rate = 2e-6 * m * n * k * arguments.batch / time if time else float("inf")
            print(f"  {entry.name:{width}}  {time:10.1f} us  {rate:8.1f} TFLOP/s", flush=True)
            yield Timing(
                index.target, entry.name, m, n, k, arguments.batch, round(time, 3), device.compute_units
            )
