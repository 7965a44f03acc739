from argparse import ArgumentParser, Namespace

from subtile import cycles
from subtile.base.errors import SubtileError
from subtile.build import jobs
from subtile.cli import common
from subtile.cli.show import one_kernel
from subtile.tune.profiling import profile_kernel, steady_k


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("name", metavar="NAME", help="a solution, as `subtile list` names it")
    add("-k", type=int, metavar="K", help="the problem's K (default: enough for a steady loop)")
    add(
        "--workgroups", type=int, metavar="N", help="side by side on the compute unit (default: all that fit)"
    )
    add("--timeline", action="store_true", help="also print each instruction of one loop pass")
    common.add_project(parser)


def run(arguments: Namespace) -> None:
    kernel, manifest = one_kernel(arguments)
    info, llvm = kernel.info, common.options_from(arguments).llvm
    target, occupancy = info.solution.target, info.resources.occupancy
    if arguments.workgroups is not None and not 1 <= arguments.workgroups <= occupancy:
        raise SubtileError(f"--workgroups must be from 1 to {occupancy}, which is as many as fit")
    k = steady_k(info) if arguments.k is None else arguments.k
    code_object = jobs.code_object(manifest.snapshot, llvm, kernel.geometry)
    profile = profile_kernel(info, code_object, k, arguments.workgroups)
    print(f"{info.solution.name} on {target}, K = {k}\n\n{cycles.summary(profile)}")
    if arguments.timeline:
        print(f"\n{cycles.timeline(profile)}")
