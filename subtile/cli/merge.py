"""`subtile merge`"""

import shlex
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from subtile.cli import common, sizes
from subtile.index.reader import open_index, targets_in
from subtile.release.tensile import NOT_EXPORTED_FILE, tunableop
from subtile.release.tensile.merge import ORDERS, MergeOptions, merge
from subtile.release.tensile.stock import Stock


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("stock", type=Path, metavar="HIPBLASLT", help="its folder of kernels, or its ROCm")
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
    if not arguments.lib:
        from subtile.cli.build import open_graph  # `--lib` needs none of the build's dependencies

        with open_graph(arguments) as graph:
            graph.run("verify")
    folder = sizes.library_folder(arguments)
    targets = common.options_from(arguments).targets or targets_in(folder)
    libraries = [open_index(folder, target) for target in targets] or [open_index(folder, None)]
    options = MergeOptions(*(getattr(arguments, name) for name in MergeOptions._fields))
    merged = merge(libraries, stock, arguments.output, options)

    for target, kernels in merged.kernels.items():
        print(f"{target}: {common.count(kernels, 'kernel')} added")
    if merged.left_out:
        print(f"{len(merged.left_out):,} not exported, listed in {arguments.output / NOT_EXPORTED_FILE}")
    if not stock.profile.ranks_ours:
        print(
            "before ROCm 10.2, these are only listed, for TunableOp and getAllAlgos; stock kernels rank first"
        )
    elif options.order == "tuned" and not merged.tuned_sizes:
        print("no spec has `prefer_for` sizes, so these win only where hipBLASLt has no kernel; see --order")
    if stock.profile.ranks_ours and not merged.has_overrides:
        print("no override file was written: hipBLASLt's headers are not installed, so give --git-revision")
    output = arguments.output.absolute()
    if any(output.glob(tunableop.PATTERN)):
        print(f"export PYTORCH_TUNABLEOP_FILENAME={shlex.quote(str(output / tunableop.FILE))}")
    print(f"export HIPBLASLT_TENSILE_LIBPATH={shlex.quote(str(output))}")


def _revision(text: str) -> str:
    if not (text.isascii() and text.isprintable()):
        raise ArgumentTypeError(f"{text[:60]!a} is not one line of ASCII, such as 5b515cf1")
    return text.strip()
