import re
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

from tqdm import tqdm

from subtile.base.errors import SubtileError
from subtile.base.user_code import UserFiles
from subtile.base.user_files import read_at_most
from subtile.build.inputs import Snapshot, Templates
from subtile.build.options import DEVICES, Options
from subtile.cli import common, outputs
from subtile.cli.sizes import add_calibration, add_compute_units, calibration, positive
from subtile.codegen.generator import Generator
from subtile.contract.kernel import SIZE_LIMIT, KernelInfo
from subtile.contract.speed_constants import FITTED
from subtile.geometry import plan
from subtile.runtime.problem import CHOICES
from subtile.spec import load_spec
from subtile.spec.document import LIMITS
from subtile.spec.operations import declared_arguments
from subtile.target import TARGETS
from subtile.tune.matching import Matcher, TuneOptions
from subtile.tune.memory_keys import second_round
from subtile.tune.search import Winner, Work, find_winners, spell_size
from subtile.tune.sweeps import widened
from subtile.tune.timing import time_candidate
from subtile.tune.tuned_spec import EarlierSpec, spec_text
from subtile.tune.type_names import element_named
from subtile.tune.workload import model_config
from subtile.tune.workload.calls import GemmCall, Workload
from subtile.tune.workload.model_config import DEFAULT_TOKENS, ModelOptions
from subtile.tune.workload.reading import PLAIN, parse_size, read_workload

_SIZE = re.compile(r"\d+\s*[xX]\s*\d")
_MOST_REASONS = 30
_UNCHECKED = "the speed model has not been checked on {}; use --device hip, or `subtile calibrate`"


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "sweep",
        nargs="?",
        type=Path,
        metavar="SWEEP",
        help="a spec of the candidates (default: ours for each type)",
    )
    add("sizes", nargs="*", metavar="MxNxK", help="the problem sizes")
    add(
        "--sizes",
        dest="sizes_files",
        type=Path,
        action="append",
        metavar="FILE",
        help="a list, a table, a hipBLASLt or rocBLAS log, or a model's config.json; may be repeated",
    )
    add(
        "--type",
        type=str.lower,
        choices=CHOICES["a"],
        metavar="TYPE",
        help="of the inputs, where a file has none",
    )
    add(
        "--tokens",
        type=_counts,
        metavar="N,N...",
        help=f"for a config.json (default: {','.join(map(str, DEFAULT_TOKENS))})",
    )
    add("--tensor-parallel", "--tp", type=positive, metavar="N", help="ranks, for a config.json (default: 1)")
    outputs.add_output(parser, "the spec to write (default: print)")
    add("--keep", type=positive, metavar="N", help="at most N kernels for each target and type")
    add("--widen", action="store_true", help="add our candidates for each of the sweep's types")
    add("--amend", action="store_true", help="keep the output's solutions and sizes, and add to them")
    add(
        "--shortlist",
        type=positive,
        default=12,
        metavar="N",
        help="candidates timed for each size with --device hip (default: 12)",
    )
    add("--device", type=str.lower, choices=DEVICES, help="hip times on the GPU (default: the speed model)")
    add("-C", dest="project", type=Path, metavar="DIR", help="the project (default: here)")
    add("--target", dest="targets", action="append", metavar="GPU", help="only this GPU")
    add_compute_units(parser)
    add_calibration(parser)
    add("-j", "--jobs", type=int, metavar="N", help="at once (default: one for each CPU)")


def run(arguments: Namespace) -> None:
    options, output = common.options_from(arguments), arguments.output
    options.check()
    if arguments.sweep and not arguments.sweep.exists() and _SIZE.match(str(arguments.sweep)):
        arguments.sweep, arguments.sizes = None, [str(arguments.sweep), *arguments.sizes]
    earlier = _earlier_spec(arguments)
    held = _candidates(output, (), options)[0] if earlier.preferences else []
    (targets, units), constants = _gpu(arguments.compute_units, options), calibration(arguments)
    sweep, snapshot = _candidates(arguments.sweep, targets, options)
    element = arguments.type and element_named(arguments.type)
    sweep = widened(sweep) if arguments.widen else sweep
    matcher = Matcher(sweep if arguments.sweep else None, TuneOptions(targets, units, element))
    workloads = _workloads(arguments, element, matcher.targets)
    for name, workload in workloads.items():
        matcher.enter(workload)
        sys.stderr.writelines(f"{line}\n" for line in _account(name, workload))
    if not (sets := [each.holding(held) for each in matcher.candidate_sets]):
        raise SubtileError("there are no sizes to tune for that we can serve")

    is_measured = options.device == "hip"
    # A user's fragment may print, and stdout may be the spec.
    with redirect_stdout(sys.stderr):
        timer = partial(_measure, Generator(*snapshot)) if is_measured else None
        search = partial(
            find_winners,
            timer=timer,
            shortlist=arguments.shortlist,
            keep=arguments.keep,
            calibration=constants,
        )
        winners = search(sets)
        if arguments.widen or not arguments.sweep:
            winners = search([second_round(each, winners, is_measured, constants) for each in sets])
        _print_winners(winners, "measured" if is_measured else "modelled")
        for target in () if is_measured else dict.fromkeys(winner.info.solution.target for winner in winners):
            if target not in (*FITTED, *(constants or ())):
                print(f"note: {_UNCHECKED.format(target)}")
    method = "timed on a GPU" if is_measured else "by the speed model"
    try:
        earlier = _earlier_spec(arguments)  # it may have been edited meanwhile
    except SubtileError:
        outputs.deliver(None, spec_text(winners, method, earlier, sets))
        raise
    outputs.deliver(output, spec_text(winners, method, earlier, sets, output and output.parent))
    if output:
        kept = common.count(len({*held, *(winner.info for winner in winners)}), "kernel")
        candidates = {info for each in sets for info in each.candidates}
        print(f"wrote {output}: {kept} of {common.count(len(candidates), 'candidate')}")
    for name, workload in workloads.items():
        if model_config.NAME in workload.formats and workload.unserved:
            raise SubtileError(f"the spec does not serve all of {name}: see the layers above")


def _earlier_spec(arguments: Namespace) -> EarlierSpec:
    output = arguments.output
    if arguments.amend and not output:
        raise SubtileError("--amend keeps the solutions of the file that -o names, so it needs -o")
    if not outputs.holds_data(output):
        return EarlierSpec()
    earlier = EarlierSpec.read(output, arguments.amend)
    if arguments.sweep and output.samefile(arguments.sweep):
        raise SubtileError(f"{output} is the sweep itself: name another output")
    return earlier


def _counts(text: str) -> list[int]:
    counts = list(dict.fromkeys(map(positive, text.replace(",", " ").split() or [text])))
    if max(counts) >= SIZE_LIMIT:
        raise ArgumentTypeError(f"{max(counts)} is over the limit of {SIZE_LIMIT - 1}")
    return counts


def _workloads(arguments: Namespace, element: str | None, targets: Sequence[str]) -> dict[str, Workload]:
    typed = Workload({PLAIN})
    for text in arguments.sizes:
        typed.add(GemmCall(parse_size(text)), text)
    model = ModelOptions(targets, arguments.tokens or DEFAULT_TOKENS, arguments.tensor_parallel or 1)
    workloads = {str(path): read_workload(path, element, model) for path in arguments.sizes_files or ()}
    has_config = any(model_config.NAME in workload.formats for workload in workloads.values())
    if (arguments.tokens or arguments.tensor_parallel) and not has_config:
        raise SubtileError("--tokens and --tensor-parallel are for a model's config.json, given with --sizes")
    if not any(workload.calls or workload.unserved for workload in (typed, *workloads.values())):
        raise SubtileError("there are no sizes to tune for: give some as MxNxK, or in a file with --sizes")
    return {"": typed} | workloads


def _account(name: str, workload: Workload) -> Iterator[str]:
    """Say what a file was taken for, and all of it that will not be tuned."""
    if workload.formats != {PLAIN}:
        problems, skipped = common.count(len(workload.calls), "problem"), workload.other_lines
        other = f"; skipped {common.count(skipped, 'other line')}" * bool(skipped)
        yield f"{name}: {problems} from {' and '.join(sorted(workload.formats))}{other}"
    yield from (f"{name}: {note}" for note in workload.notes)
    if workload.unknown_columns:
        yield common.unknown_columns(name, workload.unknown_columns)
    for reason, tally in list(workload.unserved.items())[:_MOST_REASONS]:
        more = f" and {common.count(tally.rows - 1, 'more row')}" * (tally.rows > 1)
        place = f"{name} ({', '.join(tally.layers)})" if tally.layers else tally.place + more
        yield f"warning: not tuned: {place}: {reason}"
    if rest := sum(tally.rows for tally in list(workload.unserved.values())[_MOST_REASONS:]):
        yield f"warning: not tuned: {common.count(rest, 'more row')} of {name}"


def _gpu(units: int | None, options: Options) -> tuple[tuple[str, ...], int | None]:
    """Give the targets, and the compute units unless the winners are for a whole GPU, and so for any."""
    if options.device != "hip":
        return options.targets, units
    from subtile.runtime.hip import HipDevice

    gpu, *_ = (HipDevice(target) for target in options.targets or [None])
    if units not in (None, gpu.compute_units):
        raise SubtileError(f"the GPU has {gpu.compute_units} compute units, so it cannot be timed as {units}")
    is_whole = gpu.target not in TARGETS or gpu.compute_units == TARGETS[gpu.target].compute_units
    return (gpu.target,), units if is_whole else gpu.compute_units


def _candidates(
    sweep: Path | None, targets: tuple[str, ...], options: Options
) -> tuple[list[KernelInfo], Snapshot]:
    templates = Templates(options.project, {}).texts
    if sweep is None:
        return [], Snapshot(templates, UserFiles(options.project, ()))
    loaded = load_spec(read_at_most(sweep, LIMITS.mebibytes), str(sweep), targets)
    candidates = [
        info for info in loaded.solutions.values() if not targets or info.solution.target in targets
    ]
    if missing := set(targets) - {info.solution.target for info in candidates}:
        raise SubtileError(f"{sweep} has no candidate for {min(missing)}")
    for key in ("source", "templates"):
        if any(info.solution.key(key) for info in candidates):
            raise SubtileError(
                f"{sweep} has `{key}`: put that entry in specs/, and time it with `subtile bench`"
            )
    fragments = UserFiles(options.project, loaded.fragment_lines)
    operations = {dict(info.solution.fragments).get("operation") for info in candidates}
    if declared := declared_arguments(fragments, filter(None, operations)):
        candidates = [plan(info.solution.declaring(declared)).info for info in candidates]
    return candidates, Snapshot(templates, fragments)


def _measure(generator: Generator, work: Work) -> Iterator[Sequence[float]]:
    """Time one kernel at a time, since kernels that share a GPU spoil each other's times."""
    for info, sizes in tqdm(work.items(), unit=" kernels", leave=False, disable=None):
        yield time_candidate(generator, info, sizes)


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
