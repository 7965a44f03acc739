"""The ABIs: what a host other than our own runtimes asks of a kernel, beyond what its spec says.

A solution's `abi` key names one. Left out, it is the first here that can carry the solution.
"""

from collections.abc import Container, Iterable, Mapping
from functools import cache
from itertools import product

from subtile.contract.arguments import Argument, Source, argument
from subtile.contract.epilogue import Epilogue
from subtile.contract.formats import MX_A, MX_B, scale_arrays
from subtile.contract.keys import ANY, spell
from subtile.contract.operation import Conflict
from subtile.contract.operations.activation import ACTIVATIONS
from subtile.contract.pointer_array import MATRICES, OF_POINTERS, offset_arguments
from subtile.contract.problem_type import COMPUTED_IN_8_BITS, ProblemType
from subtile.contract.solution import DEFAULTS, Solution, changes_result
from subtile.contract.tuning import Tuning
from subtile.target import TARGETS

HALF_FACTORS = "half_factors"  # an argument, which is 0 unless alpha and beta are f16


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

    def arrange(self, usual: Mapping[str, Argument], d: str, pointer_array: bool) -> Iterable[Argument]:
        """Put a GEMM's arguments in the host's order, with any that it adds."""
        if not pointer_array:
            return usual.values()
        info = usual["gemm_info"]._replace(default=OF_POINTERS | 1)
        return *{**usual, "gemm_info": info}.values(), *offset_arguments("byte")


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
        if unknown := _unknown_to("hipBLASLt", problem):
            return unknown
        # hipBLASLt can use few kernels with swizzled operands or scales, so none is made larger for it.
        swizzled = "tiled_a" if problem.tiled_a else "tiled_b" if problem.tiled_b else "a" * is_scaled
        if swizzled and (tuning.split_k > 1 or self.generated(problem.epilogue) != problem.epilogue):
            rule = "swizzled operands or scales need no split-K, and no fixed bias or activation"
            return Conflict(swizzled, rule)
        parts = "split-K" if tuning.split_k > 1 else "Stream-K" if tuning.stream_k else ""
        if parts and problem.pointer_array:
            return Conflict("pointer_array", f"hipBLASLt has no {parts} for arrays of pointers")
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


class Rocblas(Abi):
    """The arguments of the older Tensile, which has no epilogues. Only a spec or the export asks for this."""

    name = "rocblas"
    TYPES = (
        *((x, x, x) for x in ("f16", "bf16", "f32", "f64")),
        *((x, x, "f32") for x in ("f16", "bf16", "xf32")),
        ("i8", "i8", "i32"),
    )

    def obstacle(self, solution: Solution) -> Conflict | None:
        if changes_result(solution.fragments):
            return Conflict("fragments", "an epilogue fragment may change the result")
        if solution.own.source:
            return Conflict("source", "rocBLAS passes other arguments than a `source` takes")
        if solution.tuning.split_k > 1 or solution.tuning.stream_k:
            return Conflict("split_k", "rocBLAS gives a kernel no counters, for split-K or Stream-K")
        if solution.problem[:3] not in self.TYPES:
            return Conflict("a", "rocBLAS has no GEMM of these types")
        return _unknown_to("rocBLAS", solution.problem)

    def arrange(self, usual: Mapping[str, Argument], d: str, pointer_array: bool) -> Iterable[Argument]:
        """Follow Tensile's `generateSingleCall`, which ends in words about the grid that we do not need.

        No argument says whether alpha and beta are f16. So the export's record for that case asks for one
        more of those words, which moves one that is never 0 to where the final 0 would be.
        """
        strides = (f"{kind}_{name}" for name in MATRICES for kind in ("ld", "batch_stride"))
        unread = [f"grid_word_{number}" for number in range(11)]
        return (
            *_unread(f"elements_of_{name}{half}" for name in "ab" for half in ("", "_high")),
            *(usual[name] for name in MATRICES),
            *(offset_arguments("element") if pointer_array else ()),
            *(usual[name] for name in ("alpha", "beta", *strides, "m", "n", "batch", "k")),
            *_unread([*unread, HALF_FACTORS] if d == "f16" else []),
        )


def _unread(names: Iterable[str]) -> list[Argument]:
    return [argument(name, "u32", Source.CONSTANT) for name in names]


_LETTERS = {"f32": "S", "f16": "H", "bf16": "B"}
# Threads, threads along N, and rows for each thread.
_REDUCTIONS = ((1024, 32, 4), (256, 1, 1), *((256, columns, 1) for columns in range(2, 33, 2)))


# The values that each host can ask for. None is all of a key's, and a key that is not here keeps its default.
_KNOWN_TO_HIPBLASLT: dict[str, Container[object] | None] = {
    **dict.fromkeys(("a", "b", "d", "aux")),  # each release has its own list of these
    "activation": (*ACTIVATIONS, ANY),
    **dict.fromkeys(("tiled_a", "tiled_b", "scale_cd", "alpha_vector", "gradient", "amax", "pointer_array")),
    "compute": COMPUTED_IN_8_BITS,
    "layout": ("TN", "NN", "NT", "TT"),
    "bias": ("f32", "bf16", "f16", ANY),
    "bias_gradient": ("a", "b", "d"),
    "scale": ("scalar", "vector"),
    "bias_axis": (ANY,),
    "grouped": ("problems",),
}
_KNOWN = {
    "hipBLASLt": _KNOWN_TO_HIPBLASLT,
    "rocBLAS": dict.fromkeys(("a", "b", "d", "layout", "pointer_array")),
}

HIPBLASLT, NATIVE, ROCBLAS = Hipblaslt(), Abi(), Rocblas()
ABIS = {each.name: each for each in (HIPBLASLT, NATIVE, ROCBLAS)}


def abi_of(solution: Solution) -> Abi:
    if solution.abi:
        return ABIS[solution.abi]
    return next(abi for abi in ABIS.values() if not abi.obstacle(solution))


@cache
def _unknown_to(host: str, problem: ProblemType) -> Conflict | None:
    for key, value in problem.spec_keys.items():
        known = _KNOWN[host].get(key, ())
        if known is not None and value not in known and value != DEFAULTS.get(key):
            return Conflict(key, f"{host} cannot ask for `{key}: {spell(value)}`")
    return None


@cache
def _with_every_kind(epilogue: Epilogue) -> Epilogue:
    kinds = {key: ANY for key in ("bias", "activation") if key in epilogue.keys_in_use}
    widened: Epilogue = epilogue._replace(**kinds)
    return widened
