import io
import sys
from argparse import ArgumentParser, Namespace
from contextlib import redirect_stdout
from pathlib import Path

from subtile.base.user_files import read_text_at_most
from subtile.build import jobs
from subtile.cli import common
from subtile.cli.show import one_kernel
from subtile.debug.shell import Shell
from subtile.geometry import plan
from subtile.verify.verifier import CaseRun, chosen_cases, fragment_references, verify_kernel

_SCRIPT_MEBIBYTES = 8


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("name", metavar="NAME", help="a solution, as `subtile list` names it")
    add("--problem", metavar="NAME", help="one of verify's (default: the first that fails, or the first)")
    add("--size", action="append", dest="verify_sizes", metavar="MxNxK", help="a problem of this size")
    add("--seed", dest="verify_seed", metavar="N", help="draw other values")
    add("-c", "--command", action="append", dest="commands", metavar="TEXT", help="run this; may be repeated")
    add("--script", type=Path, metavar="FILE", help="then run this file's commands (default: read stdin)")
    common.add_project(parser)


def run(arguments: Namespace) -> None:
    options, (kernel, manifest) = common.options_from(arguments), one_kernel(arguments)
    info, (sizes, seed), fragments = kernel.info, options.sizes_and_seed(), manifest.snapshot.fragments
    script = [*(arguments.commands or ())]
    script += [read_text_at_most(arguments.script, _SCRIPT_MEBIBYTES)] if arguments.script else []
    with redirect_stdout(sys.stderr):  # a user's fragment may print
        code_object = jobs.code_object(manifest.snapshot, options.llvm, kernel.geometry)
        listings = jobs.listings(manifest.snapshot, options.llvm, kernel.geometry, code_object)
    name = options.problem or ("size-{}x{}x{}".format(*sizes[-1]) if sizes else None)
    name = name or verify_kernel(info, code_object, fragments=fragments, seed=seed).failed_problem
    case = chosen_cases(info, name or None, sizes, seed)[0]
    if not script and isinstance(sys.stdin, io.TextIOWrapper) and not sys.stdin.isatty():
        sys.stdin.reconfigure(encoding="utf-8-sig", errors="replace")
    Shell(
        CaseRun(info, code_object, case),
        fragment_references(info.solution, fragments),
        plan(info.solution),
        listings,
        io.StringIO("\n".join(script)) if script else sys.stdin,
    ).debug()
