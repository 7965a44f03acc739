import sys
from argparse import ArgumentParser, Namespace
from contextlib import redirect_stdout

from subtile.base.errors import SubtileError
from subtile.build import jobs
from subtile.build.manifest import Kernel, Manifest
from subtile.build.session import Session
from subtile.cli import common


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="a solution, as `subtile list` names it")
    parser.add_argument("--geometry", action="store_true", help="print its geometry as JSON instead")
    common.add_project(parser)


def one_kernel(arguments: Namespace) -> tuple[Kernel, Manifest]:
    """Find the kernel that `arguments.name` picks."""
    with Session(common.options_from(arguments), read_only=True) as session:
        manifest = session.manifest
    kernels = manifest.select((arguments.name,))
    names = sorted({kernel.name for kernel in kernels})
    if len(names) > 1:
        raise SubtileError(
            f"{arguments.name} matches {len(names)} solutions, such as {names[0]} and {names[1]}"
        )
    *others, kernel = sorted(kernels, key=lambda kernel: kernel.target)
    if others:
        also = " or ".join(f"--target {other.target}" for other in others)
        print(f"showing {kernel.target}; for the other, add {also}", file=sys.stderr)
    return kernel, manifest


def run(arguments: Namespace) -> None:
    kernel, manifest = one_kernel(arguments)
    job = jobs.describe if arguments.geometry else jobs.spell_out
    with redirect_stdout(sys.stderr):  # a user's fragment may print
        [(text, warnings)] = job(manifest.snapshot, [kernel.geometry])
    sys.stderr.writelines(f"warning: {warning}\n" for warning in warnings)
    print(text, end="")
