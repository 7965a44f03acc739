import re
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator, Sequence
from contextlib import closing, redirect_stdout
from functools import partial
from pathlib import Path

from tqdm import tqdm

from subtile.base.errors import SubtileError
from subtile.base.user_code import UserFiles
from subtile.base.user_files import read_at_most, write_output
from subtile.build.inputs import Snapshot, Templates
from subtile.build.jobs import Requirement
from subtile.build.options import DEVICES, Options
from subtile.build.sources import code_digest
from subtile.build.workers import LocalWorkers
from subtile.cli import common
from subtile.cli.sizes import add_calibration, add_compute_units, calibration, positive
from subtile.contract.kernel import SIZE_LIMIT, KernelInfo
from subtile.geometry import plan
from subtile.runtime.problem import CHOICES
from subtile.spec import load_spec
from subtile.spec.document import LIMITS
from subtile.spec.operations import declared_arguments
from subtile.target import TARGETS
from subtile.tune import files
from subtile.tune.contests import Matcher, Wishes
from subtile.tune.search import Winner, Work, decide, holding, spell_size
from subtile.tune.sweeps import widened
from subtile.tune.timing import time_candidate
from subtile.tune.workload import Call, Workload, model_config, read_workload
from subtile.tune.workload.calls import NATIVE_BF8, NATIVE_FP8
from subtile.tune.workload.model_config import DEFAULT_TOKENS
from subtile.tune.workload.reading import PLAIN

_SIZE = re.compile(r"\d+\s*[xX]\s*\d")
_MOST_REASONS = 30


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "sweep",
        nargs="?",
        type=Path,
        metavar="SWEEP",
        help="a spec of the candidates (default: ours for each type)",
    )
    parser.add_argument("sizes", nargs="*", metavar="MxNxK", help="the problem sizes")
    parser.add_argument(
        "--sizes",
        dest="sizes_files",
        type=Path,
        action="append",
        metavar="FILE",
        help="a list, a hipBLASLt log, a TunableOp or AITER table, or a model's config.json; may be repeated",
    )
    parser.add_argument(
        "--type",
        type=str.lower,
        choices=CHOICES["a"],
        metavar="TYPE",
        help="of the inputs, where a file has none",
    )
    parser.add_argument(
        "--tokens",
        type=_counts,
        metavar="N,N...",
        help=f"for a config.json (default: {','.join(map(str, DEFAULT_TOKENS))})",
    )
    parser.add_argument(
        "--tensor-parallel", "--tp", type=positive, metavar="N", help="ranks, for a config.json (default: 1)"
    )
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="the spec to write (default: print)"
    )
    parser.add_argument(
        "--keep", type=positive, metavar="N", help="at most N kernels for each target and type"
    )
    parser.add_argument(
        "--widen", action="store_true", help="add our candidates for each of the sweep's types"
    )
    parser.add_argument(
        "--amend", action="store_true", help="keep the output's solutions, and add --keep at most to them"
    )
    parser.add_argument(
        "--shortlist",
        type=positive,
        default=12,
        metavar="N",
        help="candidates timed for each size with --device hip (default: 12)",
    )
    parser.add_argument(
        "--device", type=str.lower, choices=DEVICES, help="hip times on the GPU (default: the speed model)"
    )
    parser.add_argument("-C", dest="project", type=Path, metavar="DIR", help="the project (default: here)")
    parser.add_argument("--target", dest="targets", action="append", metavar="GPU", help="only this GPU")
    add_compute_units(parser)
    add_calibration(parser)
    parser.add_argument("-j", "--jobs", type=int, metavar="N", help="at once (default: one for each CPU)")


def run(arguments: Namespace) -> None:
    options = common.options_from(arguments)
    options.check()
    if arguments.sweep and not arguments.sweep.exists() and _SIZE.match(str(arguments.sweep)):
        arguments.sweep, arguments.sizes = None, [str(arguments.sweep), *arguments.sizes]
    workloads = _workloads(arguments)
    if arguments.output:
        files.check_replaceable(arguments.output)
        if arguments.sweep and arguments.output.exists() and arguments.output.samefile(arguments.sweep):
            raise SubtileError(f"{arguments.output} is the sweep itself: name another output")
    targets, constants = _targets(options), calibration(arguments)
    sweep, snapshot = _candidates(arguments.sweep, targets, options)
    if arguments.widen and sweep:
        sweep = widened(sweep)
    held = _held(arguments, options)
    matcher = Matcher(
        sweep, Wishes(targets, _compute_units(arguments.compute_units, options), _element(arguments))
    )
    for name, workload in workloads.items():
        matcher.enter(workload)
        _print_workload(name, workload)
    if not matcher.contests:
        raise SubtileError("there are no sizes to tune for that we can serve")

    # A user's fragment may print, and stdout may be the spec.
    with redirect_stdout(sys.stderr), closing(LocalWorkers()) as workers:
        time = partial(_measure, workers, snapshot) if options.device == "hip" else None
        contests = [holding(contest, held) for contest in matcher.contests]
        winners = decide(contests, time, arguments.shortlist, arguments.keep, constants)
        _print_winners(winners, "measured" if options.device == "hip" else "modelled")
    method = "timed on a GPU" if options.device == "hip" else "by the speed model"
    if arguments.output:
        has_schema = (arguments.output.parent / files.SCHEMA).is_file()
        text = files.spec_text(winners, method, has_schema, held=[info.solution for info in held])
        write_output(arguments.output, text.encode())
        kept = common.count(len({*held, *(winner.info for winner in winners)}), "kernel")
        candidates = {info for contest in contests for info in contest.candidates}
        print(f"wrote {arguments.output}: {kept} of {common.count(len(candidates), 'candidate')}")
    else:
        print(files.spec_text(winners, method), end="")


def _held(arguments: Namespace, options: Options) -> list[KernelInfo]:
    if arguments.amend and not arguments.output:
        raise SubtileError("--amend keeps the solutions of the file that -o names, so it needs -o")
    if not (arguments.amend and arguments.output.exists()):
        return []
    return _candidates(arguments.output, (), options)[0] or []


def _counts(text: str) -> list[int]:
    counts = list(dict.fromkeys(map(positive, text.replace(",", " ").split() or [text])))
    if max(counts) >= SIZE_LIMIT:
        raise ArgumentTypeError(f"{max(counts)} is over the limit of {SIZE_LIMIT - 1}")
    return counts


def _element(arguments: Namespace) -> str | None:
    element: str | None = arguments.type
    return {"fp8": NATIVE_FP8, "bf8": NATIVE_BF8}.get(element or "", element)


def _workloads(arguments: Namespace) -> dict[str, Workload]:
    typed = Workload({PLAIN})
    for text in arguments.sizes:
        typed.add(Call(files.parse_size(text)), text)
    settings = _element(arguments), arguments.tokens or DEFAULT_TOKENS, arguments.tensor_parallel or 1
    workloads = {"": typed} | {
        str(path): read_workload(path, *settings) for path in arguments.sizes_files or ()
    }
    has_config = any(model_config.NAME in workload.formats for workload in workloads.values())
    if (arguments.tokens or arguments.tensor_parallel) and not has_config:
        raise SubtileError("--tokens and --tensor-parallel are for a model's config.json, given with --sizes")
    if not any(workload.calls or workload.unserved for workload in workloads.values()):
        raise SubtileError("there are no sizes to tune for: give some as MxNxK, or in a file with --sizes")
    return workloads


def _print_workload(name: str, workload: Workload) -> None:
    """What a file was taken for, and all of it that will not be tuned."""
    lines = []
    if workload.formats != {PLAIN}:
        problems, skipped = common.count(len(workload.calls), "problem"), workload.other_lines
        other = f"; skipped {common.count(skipped, 'other line')}" * bool(skipped)
        lines.append(f"{name}: {problems} from {' and '.join(sorted(workload.formats))}{other}")
    lines += [f"{name}: {note}" for note in workload.notes]
    for reason, tally in list(workload.unserved.items())[:_MOST_REASONS]:
        more = f" and {common.count(tally.rows - 1, 'more row')}" * (tally.rows > 1)
        lines.append(f"warning: not tuned: {tally.place}{more}: {reason}")
    if rest := list(workload.unserved.values())[_MOST_REASONS:]:
        lines.append(
            f"warning: not tuned: {common.count(sum(tally.rows for tally in rest), 'more row')} of {name}"
        )
    sys.stderr.writelines(f"{line}\n" for line in lines)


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


def _targets(options: Options) -> tuple[str, ...]:
    if options.device != "hip":
        return options.targets
    from subtile.runtime.hip import HipDevice

    return tuple(HipDevice(target).target for target in options.targets or [None])


def _candidates(
    sweep: Path | None, targets: tuple[str, ...], options: Options
) -> tuple[list[KernelInfo] | None, Snapshot]:
    templates = Templates(options.project, {}).texts
    if sweep is None:
        return None, Snapshot(templates, UserFiles(options.project, ()))
    loaded = load_spec(read_at_most(sweep, LIMITS.mebibytes), str(sweep), targets)
    candidates = [
        info for info in loaded.solutions.values() if not targets or info.solution.target in targets
    ]
    if missing := set(targets) - {info.solution.target for info in candidates}:
        raise SubtileError(f"{sweep} has no candidate for {min(missing)}")
    fragments = UserFiles(options.project, loaded.fragment_lines)
    operations = {dict(info.solution.fragments).get("operation") for info in candidates}
    if declared := declared_arguments(fragments, filter(None, operations)):
        candidates = [plan(info.solution.declaring(declared)).info for info in candidates]
    return candidates, Snapshot(templates, fragments)


def _measure(workers: LocalWorkers, snapshot: Snapshot, work: Work) -> Iterator[Sequence[float]]:
    """One at a time, since kernels that share a GPU spoil each other's times."""
    need = Requirement("generator", code_digest("generator"))
    for info, sizes in tqdm(work.items(), unit=" kernels", leave=False, disable=None):
        yield workers.run(need, time_candidate, *snapshot, "hip", info, sizes, brief=True)


def _print_winners(winners: Sequence[Winner], basis: str) -> None:
    rows = [
        (
            winner.info.solution.target + f" ({winner.compute_units} CUs)" * bool(winner.compute_units),
            spell_size(winner.size),
            winner.info.solution.name,
            f"{winner.microseconds:.1f}",
            f"{winner.microseconds / winner.fastest - 1:.1%}" if winner.microseconds > winner.fastest else "",
        )
        for winner in winners
    ]
    common.print_table([("target", "size", "solution", f"{basis} us", "lost to --keep"), *rows])
