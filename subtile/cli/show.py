import json
import sys
from argparse import ArgumentParser, Namespace

from subtile import geometry
from subtile.base.errors import SubtileError
from subtile.build.inputs import Snapshot
from subtile.build.session import Session
from subtile.build.verification import select
from subtile.cli import common
from subtile.codegen import Generator
from subtile.contract.kernel import KernelInfo
from subtile.toolchain import listing


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="a solution, as `subtile list` names it")
    parser.add_argument("--geometry", action="store_true", help="print its geometry as JSON instead")
    common.add_project(parser)


def one_kernel(arguments: Namespace) -> tuple[KernelInfo, Snapshot]:
    """The solution that `arguments.name` picks, and the texts to generate it from."""
    with Session(common.options_from(arguments), read_only=True) as session:
        manifest = session.manifest
    kernels = select(list(manifest.kernels.values()), (arguments.name,))
    names = sorted({kernel.name for kernel in kernels})
    if len(names) > 1:
        raise SubtileError(
            f"{arguments.name} matches {len(names)} solutions, such as {names[0]} and {names[1]}"
        )
    *others, kernel = sorted(kernels, key=lambda kernel: kernel.target)
    if others:
        also = " or ".join(f"--target {other.target}" for other in others)
        print(f"showing {kernel.target}; for the other, add {also}", file=sys.stderr)
    return kernel.info, manifest.snapshot


def run(arguments: Namespace) -> None:
    info, snapshot = one_kernel(arguments)
    solution = info.solution
    if arguments.geometry:
        print(json.dumps(geometry.describe(geometry.plan(solution)), indent=2))
    else:
        print(listing(Generator(*snapshot).render(solution), solution.target), end="")
