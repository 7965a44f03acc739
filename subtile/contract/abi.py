"""The ABIs: what a host other than our own runtimes asks of a kernel, beyond what its spec says.

A solution's `abi` key names one. Left out, it is the first here that can carry the solution.
"""

from collections.abc import Container
from functools import cache
from itertools import product

from subtile.contract.epilogue import Epilogue
from subtile.contract.formats import MX_A, MX_B, scale_arrays
from subtile.contract.keys import ANY, spell
from subtile.contract.operation import Conflict
from subtile.contract.operations.activation import ACTIVATIONS
from subtile.contract.problem_type import COMPUTED_IN_8_BITS, ProblemType
from subtile.contract.solution import DEFAULTS, Solution, changes_result
from subtile.contract.tuning import Tuning
from subtile.target import TARGETS


class Abi:
    """The native ABI: a kernel has just what its keys say, and only our runtimes launch it."""

    name = "native"
    splits_k_in_one_launch = False

    def obstacle(self, solution: Solution) -> Conflict | None:
        """Say why a solution cannot have this ABI, if it cannot."""
        return None

    def generated(self, epilogue: Epilogue) -> Epilogue:
        """Give the epilogue that a kernel needs, to be launched for the one that its spec names."""
        return epilogue

    def companions(self, solution: Solution) -> dict[str, Solution]:
        """Find the kernels that the host launches after this one, by the symbols that it expects."""
        return {}


class Hipblaslt(Abi):
    name = "hipblaslt"
    splits_k_in_one_launch = True  # it launches no reducer of ours

    def obstacle(self, solution: Solution) -> Conflict | None:
        problem, tuning = solution.problem, solution.tuning
        if changes_result(solution.fragments):
            return Conflict("fragments", "an epilogue fragment may change the result")
        for key in ("arguments", "grid", "tiling_a", "tiling_b"):
            if solution.key(key):
                return Conflict(key, f"hipBLASLt cannot launch a kernel with its own `{key}`")
        is_scaled = any(scale_arrays(solution))
        if is_scaled and scale_arrays(solution) != (MX_A, MX_B):
            return Conflict("a", "hipBLASLt stores scales along K as we do only for two MX types")
        if problem.compute != "none" and problem.epilogue.scale != "none":
            return Conflict("scale", "hipBLASLt scales an input before it is rounded, and we scale the sum")
        if unknown := _unknown_to_hipblaslt(problem):
            return unknown
        # hipBLASLt can use few kernels with swizzled operands or scales, so none is made larger for it.
        swizzled = "tiled_a" if problem.tiled_a else "tiled_b" if problem.tiled_b else "a" * is_scaled
        if swizzled and (tuning.split_k > 1 or self.generated(problem.epilogue) != problem.epilogue):
            rule = "swizzled operands or scales need no split-K, and no fixed bias or activation"
            return Conflict(swizzled, rule)
        parts = "split-K" if tuning.split_k > 1 else "Stream-K" if tuning.stream_k else ""
        if parts and problem.epilogue.amax:
            return Conflict("amax", f"{parts} and amax would both count in hipBLASLt's one synchronizer")
        if parts and problem.epilogue.bias_gradient == "d":
            rule = f"{parts} and D's bias gradient would both use hipBLASLt's one workspace"
            return Conflict("bias_gradient", rule)
        return None

    def generated(self, epilogue: Epilogue) -> Epilogue:
        """hipBLASLt's cache hands a kernel other activations and bias types than it was selected for."""
        return _with_every_kind(epilogue)

    def companions(self, solution: Solution) -> dict[str, Solution]:
        """List the kernels for D's bias gradient. `generateReductionCall` picks by N and the bias's type."""
        if solution.epilogue.bias_gradient != "d":
            return {}
        wave, kernels = TARGETS[solution.target].wave_size, {}
        for (d, letter), (threads, columns, width) in product(_LETTERS.items(), _REDUCTIONS):
            rows = threads // columns
            problem = ProblemType("f32", "f32", d, "NN", kernel="row_sums")
            kernel = Solution(solution.target, problem, Tuning((rows * width, 1, 1), (threads // wave, 1)))
            kernels[f"Dijk_{letter}S_MT{rows}x{columns}_VW{width}_Reduction"] = kernel
        return kernels


_LETTERS = {"f32": "S", "f16": "H", "bf16": "B"}
# Threads, threads along N, and rows for each thread.
_REDUCTIONS = ((1024, 32, 4), (256, 1, 1), *((256, columns, 1) for columns in range(2, 33, 2)))


# The values that hipBLASLt can ask for. None is all of a key's, and a key that is not here keeps its default.
_KNOWN_TO_HIPBLASLT: dict[str, Container[object] | None] = {
    **dict.fromkeys(("a", "b", "d", "aux")),  # each release has its own list of these
    "activation": (*ACTIVATIONS, ANY),
    **dict.fromkeys(("tiled_a", "tiled_b", "scale_cd", "alpha_vector", "gradient", "amax")),
    "compute": COMPUTED_IN_8_BITS,
    "layout": ("TN", "NN", "NT", "TT"),
    "bias": ("f32", "bf16", "f16", ANY),
    "bias_gradient": ("a", "b", "d"),
    "scale": ("scalar", "vector"),
    "bias_axis": (ANY,),
    "grouped": ("problems",),
}

HIPBLASLT, NATIVE = Hipblaslt(), Abi()
ABIS = {each.name: each for each in (HIPBLASLT, NATIVE)}


def abi_of(solution: Solution) -> Abi:
    if solution.abi:
        return ABIS[solution.abi]
    return next(abi for abi in ABIS.values() if not abi.obstacle(solution))


@cache
def _unknown_to_hipblaslt(problem: ProblemType) -> Conflict | None:
    for key, value in problem.spec_keys.items():
        known = _KNOWN_TO_HIPBLASLT.get(key, ())
        if known is not None and value not in known and value != DEFAULTS.get(key):
            return Conflict(key, f"hipBLASLt cannot ask for `{key}: {spell(value)}`")
    return None


@cache
def _with_every_kind(epilogue: Epilogue) -> Epilogue:
    kinds = {key: ANY for key in ("bias", "activation") if key in epilogue.keys_in_use}
    widened: Epilogue = epilogue._replace(**kinds)
    return widened
