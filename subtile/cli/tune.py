import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, redirect_stdout
from pathlib import Path

from tqdm import tqdm

from subtile.base.errors import SubtileError
from subtile.base.user_code.survey import survey
from subtile.base.user_files import read_at_most
from subtile.build.inputs import Snapshot, Templates
from subtile.build.jobs import Requirement
from subtile.build.options import DEVICES, Options
from subtile.build.sources import code_digest
from subtile.build.storage import write_atomically
from subtile.build.workers import LocalWorkers
from subtile.cli import common
from subtile.cli.sizes import add_compute_units, positive
from subtile.contract.kernel import KernelInfo
from subtile.contract.solution import Shape, spell
from subtile.spec import load_spec
from subtile.spec.document import LIMITS
from subtile.target import TARGETS
from subtile.tune import files
from subtile.tune.search import Winner, Work, tune
from subtile.tune.timing import time_candidate


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("sweep", type=Path, metavar="SWEEP", help="a spec of the candidates, outside specs/")
    parser.add_argument("sizes", nargs="*", metavar="MxNxK", help="the problem sizes")
    parser.add_argument("--sizes", dest="sizes_file", type=Path, metavar="FILE", help="more, one to a line")
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="the spec to write (default: print)"
    )
    parser.add_argument(
        "--keep", type=positive, metavar="N", help="at most N kernels for each target and type"
    )
    parser.add_argument(
        "--shortlist",
        type=positive,
        default=12,
        metavar="N",
        help="candidates timed for each size (default: 12)",
    )
    parser.add_argument(
        "--device", type=str.lower, choices=DEVICES, help="hip times on the GPU (default: the cycle model)"
    )
    parser.add_argument("-C", dest="project", type=Path, metavar="DIR", help="the project (default: here)")
    parser.add_argument("--target", dest="targets", action="append", metavar="GPU", help="only this GPU")
    add_compute_units(parser)
    parser.add_argument("-j", "--jobs", type=int, metavar="N", help="at once (default: one for each CPU)")


def run(arguments: Namespace) -> None:
    options = common.options_from(arguments)
    options.check()
    sizes = _sizes(arguments)
    if arguments.output:
        files.check_replaceable(arguments.output)
        if arguments.output.exists() and arguments.output.samefile(arguments.sweep):
            raise SubtileError(f"{arguments.output} is the sweep itself: name another output")
    candidates, snapshot = _candidates(arguments.sweep, options)
    units = _compute_units(arguments.compute_units, options)

    with redirect_stdout(sys.stderr):  # a user's fragment may print, and stdout may be the spec
        winners = tune(
            candidates,
            sizes,
            lambda work: _time(work, snapshot, options, units),
            arguments.shortlist,
            arguments.keep,
            units,
        )
        _print_winners(winners, "measured" if options.device == "hip" else "modelled")
    method = "timed on a GPU" if options.device == "hip" else "by the cycle model"
    if arguments.output:
        text = files.spec_text(winners, method, (arguments.output.parent / files.SCHEMA).is_file(), units)
        write_atomically(arguments.output, text.encode())
        kept = common.count(len({winner.info for winner in winners}), "kernel")
        print(f"wrote {arguments.output}: {kept} of {common.count(len(candidates), 'candidate')}")
    else:
        print(files.spec_text(winners, method, compute_units=units), end="")


def _sizes(arguments: Namespace) -> list[Shape]:
    sizes = list(map(files.parse_size, arguments.sizes))
    sizes += files.read_sizes(arguments.sizes_file) if arguments.sizes_file else []
    if not sizes:
        raise SubtileError("there are no sizes to tune for: give some as MxNxK, or in a file with --sizes")
    return list(dict.fromkeys(sizes))


def _compute_units(asked: int | None, options: Options) -> int | None:
    """How many the winners are for, unless they are for a whole GPU and so preferred on any."""
    if options.device != "hip":
        return asked
    from subtile.runtime.hip import HipDevice

    gpu = HipDevice()
    if asked not in (None, gpu.compute_units):
        raise SubtileError(f"the GPU has {gpu.compute_units} compute units, so it cannot be timed as {asked}")
    is_whole = gpu.target not in TARGETS or gpu.compute_units == TARGETS[gpu.target].compute_units
    return asked if is_whole else gpu.compute_units


def _candidates(sweep: Path, options: Options) -> tuple[list[KernelInfo], Snapshot]:
    targets = options.targets
    if options.device == "hip":
        from subtile.runtime.hip import HipDevice

        targets = tuple(HipDevice(target).target for target in targets or [None])
    loaded = load_spec(read_at_most(sweep, LIMITS.mebibytes), str(sweep), targets)
    candidates = [
        info for info in loaded.solutions.values() if not targets or info.solution.target in targets
    ]
    if missing := set(targets) - {info.solution.target for info in candidates}:
        raise SubtileError(f"{sweep} has no candidate for {min(missing)}")
    fragments = survey(options.project, loaded.fragment_lines)
    return candidates, Snapshot(Templates(options.project, {}).texts, fragments)


def _time(work: Work, snapshot: Snapshot, options: Options, units: int | None) -> Iterator[Sequence[float]]:
    jobs = 1 if options.device == "hip" else options.jobs  # kernels that share a GPU spoil each other's times
    need = Requirement("generator", code_digest("generator"))
    with ThreadPoolExecutor(jobs) as threads, closing(LocalWorkers()) as workers:

        def time(info: KernelInfo) -> list[float]:
            return workers.run(
                need, time_candidate, *snapshot, options.device, info, work[info], units, brief=jobs == 1
            )

        yield from tqdm(threads.map(time, work), total=len(work), unit=" kernels", leave=False, disable=None)


def _print_winners(winners: Sequence[Winner], basis: str) -> None:
    rows = [
        (
            winner.info.solution.target,
            spell(winner.size),
            winner.info.solution.name,
            f"{winner.microseconds:.1f}",
            f"{winner.microseconds / winner.fastest - 1:.1%}" if winner.microseconds > winner.fastest else "",
        )
        for winner in winners
    ]
    common.print_table([("target", "size", "solution", f"{basis} us", "lost to --keep"), *rows])
