"""Generate and verify one kernel, from subtile's own templates."""

from functools import cache

import numpy as np

from subtile.base.errors import SubtileError
from subtile.codegen.generator import Generator
from subtile.codegen.template_files import builtin_texts
from subtile.contract.kernel import KernelInfo
from subtile.toolchain import Toolchain, build_code_object, listing
from subtile.verify import verify_kernel


def verified_code_object(info: KernelInfo, toolchain: Toolchain) -> bytes:
    solution = info.solution
    source = listing(_generator().render(solution), solution.target)
    code_object = build_code_object(source, solution.target, toolchain)
    with np.errstate(all="ignore"):  # the caller may have NumPy raise, and some problems overflow on purpose
        verdict = verify_kernel(info, code_object)
    if not verdict.passed:
        raise SubtileError(
            f"{solution.name} for {solution.target} fails verification, so it is not used. "
            f"This is a fault in subtile: {verdict.message}"
        )
    return code_object


@cache
def _generator() -> Generator:
    return Generator(builtin_texts(), {})
