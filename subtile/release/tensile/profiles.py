"""The releases of hipBLASLt and rocBLAS that we write for. Their format has no stable version."""

from collections.abc import Container, Mapping
from typing import NamedTuple

from subtile.contract.abi import HIPBLASLT, ROCBLAS, Abi, abi_of
from subtile.contract.kernel import Tiling
from subtile.contract.keys import ANY
from subtile.contract.problem_type import ProblemType
from subtile.contract.solution import DEFAULTS, Solution
from subtile.geometry import plan
from subtile.target import ELEMENTS, TARGETS


class Host(NamedTuple):
    name: str
    abi: Abi
    shard_prefix: str
    indices: range  # that our solutions' names are hashed into

    @property
    def variable(self) -> str:
        return f"{self.name.upper()}_TENSILE_LIBPATH"


_HIPBLASLT = Host("hipBLASLt", HIPBLASLT, "TensileLibrary_subtile_", range(1 << 30))
# rocBLAS reads every `TensileLibrary_*` shard as it starts. Its own indices are a target's number times 2^18.
_ROCBLAS = Host("rocBLAS", ROCBLAS, "subtile_", range(5 << 28, 7 << 28, 2))


class Profile(NamedTuple):
    name: str
    targets: tuple[str, ...]
    type_names: dict[str, str]
    extra_keys: dict[str, dict[str, object]]  # required by this release, by section of a solution's record
    mapping_file: str | None  # says which shard holds which solution index. It may name the `{target}`
    activations: tuple[str, ...]
    derivatives: tuple[str, ...] = ("gelu",)
    checks_aux_type: bool = True  # otherwise the auxiliary matrix always has D's type
    checks_workspace: bool = True
    left_out: Mapping[str, str] = {}  # keys that must have their default, each with the reason
    types_each_input: bool = False  # it has a multiplied type and an MX block for A and for B
    custom_keys: tuple[str, ...] = ()  # that mark a kernel as hand-written, to keep arrays of pointers away
    ranks_ours: bool = True  # otherwise our kernels are only listed, and the size tables never reach them
    host: Host = _HIPBLASLT
    vocabulary: frozenset[str] | None = None  # the only keys and predicates that it knows
    unchecked: tuple[str, ...] = ("ld_aux",)  # leading dimensions that no predicate bounds
    half_factors: bool = False  # the records are those for alpha and beta in f16

    @property
    def folder(self) -> str:
        return f"{self.host.name.lower()}/{self.name}"

    def knows(self, word: str) -> bool:
        return self.vocabulary is None or word in self.vocabulary

    def obstacle(self, solution: Solution) -> str | None:
        """Say why this release cannot launch the solution correctly, if it cannot."""
        if solution.target not in self.targets:
            return f"this release does not support {solution.target}"
        is_mx = ELEMENTS[solution.problem.a].is_mx or ELEMENTS[solution.problem.b].is_mx
        if is_mx and not self.types_each_input:
            return "this release's index has no block-scaled types"
        if abi_of(solution) is not self.host.abi:
            conflict = self.host.abi.obstacle(solution)
            return conflict.rule if conflict else f"its spec has `abi: {solution.abi}`"
        for limit, _ in solution.own.limits:
            if limit != "k_multiple" and not limit.startswith("span_"):
                return f"hipBLASLt would not keep to its limit `{limit}`"
        problem, epilogue = solution.problem, solution.epilogue
        for key, why in self.left_out.items():
            if solution.key(key) != DEFAULTS[key]:
                return f"`{key}`: {why}"
        if is_mx and (solution.target, problem.layout, epilogue.scale) != ("gfx950", "TN", "none"):
            return "hipBLASLt's swizzled MX scales need gfx950 and the layout TN, and no other `scale`"
        if self.custom_keys and ELEMENTS[problem.d].is_integer and epilogue.activation != "none":
            return "this release may pass a hand-written kernel an integer activation's bounds as floats"
        if problem.grouped != "none" and epilogue.aux != "none":
            return "nothing could check the leading dimension of a grouped problem's `aux`"
        if (problem.tiled_a or problem.tiled_b) and (reason := _against_swizzle(solution)):
            return reason
        if ELEMENTS[problem.a].is_integer and not ELEMENTS[problem.d].is_integer:
            return "hipBLASLt may pass integer alpha and beta for i8 inputs; this kernel takes them as f32"
        if epilogue.bias_gradient == "d" and not self.checks_workspace:
            return "D's bias gradient needs a workspace, which we ask only of ROCm 7.2"
        if epilogue.gradient and epilogue.bias != "none" and epilogue.bias_gradient == "none":
            return "with a gradient, hipBLASLt takes a bias for an output"
        return self._unknown_value(problem)

    def _unknown_value(self, problem: ProblemType) -> str | None:
        """Find a value that the ABI carries, but that this release has no word for."""
        known: dict[str, Container[object]] = dict.fromkeys("abd", self.type_names)
        kinds = self.derivatives if problem.epilogue.gradient else self.activations
        known["activation"] = "none", ANY, *kinds
        known["aux"] = "none", *(self.type_names if self.checks_aux_type else [problem.d])
        for key, values in known.items():
            if problem.key(key) not in values:
                return f"hipBLASLt cannot ask for `{key}: {problem.key(key)}` in this release"
        return None


def _against_swizzle(solution: Solution) -> str | None:
    """hipBLASLt's orders COL16_4R8 and COL16_4R16 are tilings of 16 rows and 4 runs of 16 bytes."""
    if solution.problem.layout != "TN":
        return "a swizzled operand needs the layout TN"
    info = plan(solution).info
    for name in "ab":
        bits = ELEMENTS[solution.key(name)].bits
        if (tiling := info.tiling(name)) and (bits > 16 or tiling != Tiling(16, 4, 128 // bits)):
            return f"hipBLASLt does not prepare {name.upper()} in this kernel's tiled order"
    return None


_PLAIN_TYPES = {
    "f32": "Float",
    "xf32": "Float",  # told apart by the F32XdlMathOp predicate
    "f64": "Double",
    "f16": "Half",
    "bf16": "BFloat16",
    "i8": "Int8",
    "i32": "Int32",
}
_UNTRIED = dict.fromkeys(
    ("grouped", "stream_k", "tiled_a", "tiled_b"), "it has been tried only with ROCm 7.2"
)
_NO_POINTERS = {"pointer_array": "this release does not pass the offsets that the kernel reads"}

ROCM_6_4 = Profile(
    name="rocm-6.4",
    targets=("gfx942",),
    type_names=_PLAIN_TYPES | {"fp8_fnuz": "Float8", "bf8_fnuz": "BFloat8"},
    extra_keys={},
    mapping_file=None,
    activations=("relu", "gelu", "silu", "sigmoid"),
    checks_aux_type=False,
    checks_workspace=False,
    left_out=_UNTRIED | _NO_POINTERS | {"split_k": "this release passes no strides of C and D for it"},
)

# The loader is strict about int and bool, and under TENSILE_DB=0x1000 about keys that it does not know.
ROCM_7_2 = Profile(
    name="rocm-7.2",
    left_out=_NO_POINTERS,
    targets=tuple(name for name in TARGETS if name != "gfx1250"),
    type_names=_PLAIN_TYPES
    | {"fp8": "Float8", "bf8": "BFloat8", "fp8_fnuz": "Float8_fnuz", "bf8_fnuz": "BFloat8_fnuz"},
    extra_keys={
        "solution": {"taskPredicate": {"type": "TruePred"}},
        "internalArgsSupport": {"useSFC": False},
        "sizeMapping": {
            "CUOccupancy": 1,
            "PrefetchGlobalRead": 2,
            "MathClocksUnrolledLoop": 0,
            "synchronizerSizePerWG": 0,
            "nonTemporalA": 0,
            "nonTemporalB": 0,
        },
    },
    mapping_file="TensileLiteLibrary_lazy_Mapping.dat",
    activations=("relu", "gelu", "silu", "sigmoid", "clamp"),
)

_FOR_EACH_INPUT = {
    **{"WaveSeparateGlobalRead": 0, "NumLoadsCoalesced": 1, "VectorWidth": 1},
    **{"DirectToVgpr": False, "DirectToLds": False},
}
# For ROCm 7.14 and later, from their source. They may hand any kernel a batch as arrays of pointers, which no
# predicate sees. Until 10.2, only the list of all kernels leaves out the hand-written ones for such a batch.
ROCM_10 = ROCM_7_2._replace(
    name="rocm-10",
    targets=tuple(TARGETS),
    type_names=ROCM_7_2.type_names | {"mxfp8": "Float8", "mxbf8": "BFloat8", "mxfp4": "Float4"},
    extra_keys=ROCM_7_2.extra_keys
    | {
        "sizeMapping": {
            **ROCM_7_2.extra_keys["sizeMapping"],
            **{"customMainLoopScheduling": 0, "NonTemporalD": 0, "UnrollLoopSwapGlobalReadOrder": 0},
            **{"WaveGroup": [1, 1], "LocalSplitU": 1},
            **{key + x: value for x in "AB" for key, value in _FOR_EACH_INPUT.items()},
        }
    },
    mapping_file="TensileLiteLibrary_lazy_{target}_Mapping.dat",
    derivatives=("gelu", "relu"),
    checks_workspace=False,
    left_out=_UNTRIED
    | _NO_POINTERS
    | {
        "stream_k": "this release packs other arguments for it than the kernel reads",
        "split_k": "the workspace that this release gives a hand-written kernel is not known",
    },
    types_each_input=True,
    custom_keys=("CustomKernelName", "customKernel"),
    ranks_ours=False,
    unchecked=("ld_c", "ld_d", "ld_aux"),  # its predicates count no more columns than the matrix has
)
ROCM_10_2 = ROCM_10._replace(
    name="rocm-10.2",
    custom_keys=("customKernel",),
    ranks_ours=True,
    left_out={key: why for key, why in ROCM_10.left_out.items() if key not in _NO_POINTERS},
)
# hipBLASLt's own build writes the predicates, from limits that are not ours.
UPSTREAM = ROCM_10_2._replace(
    left_out={**ROCM_10_2.left_out, "pointer_array": "a hand-written kernel gets no arrays of pointers"},
    unchecked=("ld_a", "ld_b", *ROCM_10_2.unchecked),
)

PROFILES = (ROCM_6_4, ROCM_7_2, ROCM_10, ROCM_10_2)

_ROCBLAS_WORDS = """
    name index hardwarePredicate problemPredicate taskPredicate debugKernel sizeMapping problemType
    operationIdentifier aType bType cType dType useBeta highPrecisionAccumulate stridedBatched f32XdlMathOp
    workGroup threadTile macroTile staggerU depthU globalSplitU staggerStrideShift workGroupMapping
    sourceKernel globalAccumulation workspaceSizePerElemC persistentKernel persistentKernelAlongBatch
    TypesEqual OperationIdentifierEqual HighPrecisionAccumulate F32XdlMathOp StridedBatched Not
    BoundSizeMultiple SizeLessThan BufferLoadOffsetLimitCheck BufferStoreOffsetLimitCheck
"""
ROCBLAS_7_2 = Profile(
    name="rocm-7.2",
    host=_ROCBLAS,
    targets=(
        *("gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1101", "gfx1102", "gfx1103"),
        *("gfx1150", "gfx1151", "gfx1200", "gfx1201"),
    ),
    type_names=_PLAIN_TYPES,
    extra_keys={
        "solution": {"taskPredicate": {"type": "TruePred"}},
        # A "persistent" grid is flat, and no larger than the tiles. `Rocblas.arrange` counts on these words.
        "sizeMapping": {
            "persistentKernel": 1 << 26,
            "persistentKernelAlongBatch": True,
            "workGroupMapping": 2,
        },
    },
    mapping_file=None,
    activations=(),
    vocabulary=frozenset(_ROCBLAS_WORDS.split()),
    unchecked=(),  # its kernels check C's themselves
)
