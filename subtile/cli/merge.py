"""`subtile merge`"""

import shlex
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import ExitStack
from pathlib import Path

from subtile.base.errors import SubtileError
from subtile.cli import common, sizes
from subtile.contract.abi import ROCBLAS
from subtile.index.reader import open_index, targets_in
from subtile.release.tensile import NOT_EXPORTED_FILE, tunableop
from subtile.release.tensile.export import LeftOut
from subtile.release.tensile.merge import ORDERS, MergeOptions, merge
from subtile.release.tensile.refresh import SCRIPT, Recipe
from subtile.release.tensile.stock import Stock


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("stock", type=Path, metavar="FOLDER", help="hipBLASLt's or rocBLAS's, or their prefix")
    add("-o", "--output", required=True, type=Path, metavar="DIR", help="the merged folder")
    add("--order", type=str.lower, choices=ORDERS, default="tuned", help="where ours win (default: tuned)")
    add("--lib", type=Path, metavar="DIR", help="an installed library, in place of a project")
    add("--copy", action="store_true", help="copy the stock files rather than link to them")
    add("--git-revision", type=_revision, metavar="TEXT", help="hipBLASLt's (default: from its headers)")
    add("--tunableop", type=Path, metavar="FILE", help="PyTorch's results, to add our rows to")
    sizes.add_compute_units(parser)
    common.add_verify(parser)


def run(arguments: Namespace) -> None:
    stock = Stock(arguments.stock)  # a mistake need not wait for verification
    host, chosen = stock.profile.host, common.options_from(arguments)
    if host.abi is ROCBLAS and (arguments.tunableop or arguments.git_revision is not None):
        raise SubtileError(
            f"--tunableop and --git-revision are for hipBLASLt, and {stock.folder} is rocBLAS's"
        )
    options = MergeOptions(*(getattr(arguments, name) for name in MergeOptions._fields))
    with ExitStack() as stack:
        if not arguments.lib:
            from subtile.cli.build import open_graph  # `--lib` needs none of the build's dependencies

            stack.enter_context(open_graph(arguments)).run("verify")
        folder, left_out = sizes.library_folder(arguments), LeftOut()
        libraries = [open_index(folder, x) for x in chosen.targets or targets_in(folder)] or [
            open_index(folder, None)
        ]
        if host.abi is ROCBLAS:
            from subtile.build.goals import verify
            from subtile.build.rocblas import built_for_rocblas

            libraries, left_out = stack.enter_context(
                built_for_rocblas(libraries, chosen, verify, has_project=not arguments.lib)
            )
        merged = merge(libraries, stock, arguments.output, options, _recipe(arguments, stock), left_out)

    for target, kernels in merged.kernels.items():
        print(f"{target}: {common.count(kernels, 'kernel')} added to {host.name}'s")
    if merged.left_out:
        print(f"{len(merged.left_out):,} not exported, listed in {arguments.output / NOT_EXPORTED_FILE}")
    if not stock.profile.ranks_ours:
        print(
            "before ROCm 10.2, these are only listed, for TunableOp and getAllAlgos; stock kernels rank first"
        )
    elif options.order == "tuned" and not merged.tuned_sizes:
        lacking = "no assembly kernel" if host.abi is ROCBLAS else "no kernel"
        print(
            f"no spec has `prefer_for` sizes, so these win only where {host.name} has {lacking}; see --order"
        )
    if host.abi is not ROCBLAS and stock.profile.ranks_ours and not merged.has_overrides:
        print("no override file was written: hipBLASLt's headers are not installed, so give --git-revision")
    output = arguments.output.absolute()
    print(f"after an upgrade of {host.name}, run: sh {shlex.quote(str(output / SCRIPT))}")
    if any(output.glob(tunableop.PATTERN)):
        print(f"export PYTORCH_TUNABLEOP_FILENAME={shlex.quote(str(output / tunableop.FILE))}")
    print(f"export {host.variable}={shlex.quote(str(output))}")


def _recipe(arguments: Namespace, stock: Stock) -> Recipe:
    """Spell this merge for any current folder, without what describes only today's release."""
    options = common.options_from(arguments)
    folders = {"lib": arguments.lib, "out": options.out, "llvm": options.llvm and Path(options.llvm)}
    words = [f"--{flag}={folder.absolute()}" for flag, folder in folders.items() if folder]
    words += [] if arguments.lib else ["-C", str(options.project.absolute())]
    words += [f"--order={arguments.order}", *["--copy"] * arguments.copy]
    words += (f"--target={target}" for target in options.targets)
    words += [f"--compute-units={arguments.compute_units}"] * bool(arguments.compute_units)
    command = [sys.executable, "-P", "-m", "subtile", "merge", str(arguments.stock.absolute()), *words]
    return Recipe(command, [stock.named, *([arguments.lib.absolute()] if arguments.lib else [])])


def _revision(text: str) -> str:
    if not (text.isascii() and text.isprintable()):
        raise ArgumentTypeError(f"{text[:60]!a} is not one line of ASCII, such as 5b515cf1")
    return text.strip()
