import math
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import redirect_stdout

from subtile import cycles
from subtile.base.errors import SubtileError
from subtile.base.rounding import ceil_div
from subtile.build import jobs
from subtile.cli import common, sizes
from subtile.cli.show import one_kernel
from subtile.contract.keys import spell
from subtile.contract.unit import Sizes
from subtile.debug.listings import with_origins
from subtile.debug.stalls import as_text
from subtile.emulator import Fault
from subtile.runtime.bench import dense_problem
from subtile.target import TARGETS
from subtile.tune.profiling import CallOptions, record_parts, steady_k, tile_problem
from subtile.tune.roofline import Roofline


def configure(parser: ArgumentParser) -> None:
    add, either = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add("name", metavar="NAME", help="a solution, as `subtile list` names it")
    either("--size", type=sizes.size, metavar="MxNxK", help="a whole problem (default: one tile)")
    either("-k", type=int, metavar="K", help="that tile's K (default: enough for a steady loop)")
    add("--batch", type=sizes.positive, default=1, metavar="N", help="matrices in a batch, or experts")
    add("--alpha", type=_number, default=1, metavar="X", help="default: 1")
    add("--beta", type=_number, default=0, metavar="X", help="default: 0")
    add("--epilogue", metavar="LIST", help="only these, as in bias,activation=gelu; or none (default: all)")
    add("--workgroups", type=int, metavar="N", help="side by side on a compute unit (default: all that fit)")
    add("--timeline", action="store_true", help="also print each instruction of one loop pass")
    add("--listing", action="store_true", help="also print the lines that ran, each with its stalls")
    common.add_project(parser)


def run(arguments: Namespace) -> None:
    kernel, manifest = one_kernel(arguments)
    info, size = kernel.info, arguments.size
    target, occupancy = TARGETS[info.solution.target], info.resources.occupancy
    if arguments.workgroups is not None and not 1 <= arguments.workgroups <= occupancy:
        raise SubtileError(f"--workgroups must be from 1 to {occupancy}, which is as many as fit")
    k = size[2] if size else steady_k(info) if arguments.k is None else arguments.k
    problem = dense_problem(info, size[0], size[1], k, 1) if size else tile_problem(info, k)
    problem = problem._replace(batch=arguments.batch)
    options = CallOptions(arguments.alpha, arguments.beta, arguments.epilogue)
    inputs = manifest.snapshot, common.options_from(arguments).llvm, kernel.geometry
    with redirect_stdout(sys.stderr):  # a user's fragment may print
        code_object = jobs.code_object(*inputs)
        listings = jobs.listings(*inputs, code_object) if arguments.listing else {}
        try:
            parts = record_parts(info, code_object, problem, options)
        except Fault as fault:
            raise SubtileError(with_origins(str(fault), jobs.listings(*inputs, code_object))) from fault

    print(f"{info.solution.name} on {target.name}, {spell(size) if size else f'K = {k}'}")
    if size:
        print(f"speed model, at alpha 1 and beta 0: {Roofline.of(info, Sizes(*problem[1:5]))}")
    for part in parts if size else parts[:1]:
        launched = sum(each.workgroups for each in parts if each.kernel == part.kernel)
        fitting = min(part.recording.occupancy, ceil_div(launched, target.compute_units)) if size else None
        profile = part.recording.profile(arguments.workgroups or fitting)
        title = f"{common.count(part.workgroups, 'workgroup')} of {part.title}\n" if size else ""
        print(f"\n{title}{cycles.summary(profile)}")
        if arguments.timeline:
            print(f"\n{cycles.timeline(profile)}")
        if arguments.listing:
            print(f"\n{as_text(listings[part.kernel], profile.stalls)}")


def _number(text: str) -> float:
    if not math.isfinite(value := float(text)) or abs(value) >= 1 << 31:
        raise ArgumentTypeError(f"{text} is not a number under 2^31")
    return value
