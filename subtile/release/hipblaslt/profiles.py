"""The hipBLASLt releases that we write for. Its format has no stable version, so each has a profile."""

from collections.abc import Container
from typing import NamedTuple

from subtile.contract.hipblaslt import is_the_same_for_hipblaslt
from subtile.contract.kernel import Tiling
from subtile.contract.solution import ANY, Solution, spell
from subtile.geometry import plan
from subtile.target import ELEMENTS, TARGETS

# Keys that change how a kernel computes, but neither what it computes nor how it is launched.
_INTERNAL_KEYS = frozenset(
    {
        *("tile", "waves", "mfma", "read_a", "read_b", "local_read_a", "local_read_b"),
        *("subtile_count_a", "subtile_count_b", "subtile_stride_a", "subtile_stride_b"),
        *("lds_buffers", "source_swap", "waves_k"),
    }
)
# What the records and predicates can state. A key or value in neither table would pass for a plain GEMM.
_STATED_VALUES: dict[str, Container[object]] = {
    "layout": ("TN", "NN", "NT", "TT"),
    "bias": ("f32", "bf16", "f16", ANY),
    "split_k": range(1 << 14),
    "grouped": ("problems",),
    "bias_axis": (ANY,),
    "bias_gradient": ("a", "b", "d"),
    "scale": ("scalar", "vector"),
    **dict.fromkeys(("scale_cd", "alpha_vector", "gradient", "amax"), (True,)),
    **dict.fromkeys(("stream_k", "tiled_a", "tiled_b"), (True,)),
}


class Profile(NamedTuple):
    name: str
    targets: tuple[str, ...]
    type_names: dict[str, str]
    extra_keys: dict[str, dict[str, object]]  # required by this release, by section of a solution's record
    mapping_file: str | None  # says which shard holds which solution index
    activations: tuple[str, ...]
    derivatives: tuple[str, ...] = ("gelu",)
    checks_aux_type: bool = True  # otherwise the auxiliary matrix always has D's type
    splits_k: bool = True
    checks_workspace: bool = True
    untried_keys: tuple[str, ...] = ()

    def obstacle(self, solution: Solution) -> str | None:
        """Why this release cannot launch the solution correctly, if it cannot."""
        if solution.target not in self.targets:
            return f"this release does not support {solution.target}"
        if ELEMENTS[solution.a].is_mx or ELEMENTS[solution.b].is_mx:
            return "this release's index has no block-scaled types"
        if solution.split_k > 1 and not self.splits_k:
            return "for split-K this release passes no strides of C and D"
        if untried := [key for key in self.untried_keys if _is_set(solution, key)]:
            return f"`{untried[0]}` has been tried only with later releases"
        has_parts = "split-K" if solution.split_k > 1 else "Stream-K" if solution.stream_k else ""
        if has_parts and solution.amax:
            return f"{has_parts} and amax would both count in hipBLASLt's one synchronizer"
        if (solution.tiled_a or solution.tiled_b) and (reason := _against_swizzle(solution)):
            return reason
        if "epilogue" in dict(solution.fragments):
            return "an epilogue fragment may change the result"
        if ELEMENTS[solution.a].is_integer and not ELEMENTS[solution.d].is_integer:
            return "hipBLASLt may pass integer alpha and beta for i8 inputs; this kernel takes them as f32"
        if solution.bias_gradient == "d" and not self.checks_workspace:
            return "D's bias gradient needs a workspace, which we ask of later releases only"
        if solution.bias_gradient == "d" and has_parts:
            return f"{has_parts} and D's bias gradient would both use hipBLASLt's one workspace"
        if solution.gradient and solution.bias != "none" and solution.bias_gradient == "none":
            return "with a gradient, hipBLASLt takes a bias for an output"
        return self._unknown_key(solution)

    def _unknown_key(self, solution: Solution) -> str | None:
        stated = _STATED_VALUES | {"target": self.targets} | dict.fromkeys("abd", self.type_names)
        stated["activation"] = (ANY, *(self.derivatives if solution.gradient else self.activations))
        stated["aux"] = self.type_names if self.checks_aux_type else (solution.d,)
        for key, value in solution._asdict().items():
            is_default = not _is_set(solution, key)
            if key == "fragments":
                is_default = all(point in ("prologue", "loop") for point, _ in value)
            if not (is_default or key in _INTERNAL_KEYS or value in stated.get(key, ())):
                return f"the export cannot state `{key}: {spell(value)}` to hipBLASLt"
        return None


def _is_set(solution: Solution, key: str) -> bool:
    return key not in solution._field_defaults or getattr(solution, key) != solution._field_defaults[key]


def _against_swizzle(solution: Solution) -> str | None:
    """hipBLASLt's orders COL16_4R8 and COL16_4R16 are tilings of 16 rows and 4 runs of 16 bytes."""
    if solution.layout != "TN" or not is_the_same_for_hipblaslt(solution):
        return "a swizzled operand needs the layout TN, no split-K, and no fixed bias or activation"
    info = plan(solution).info
    for name in "ab":
        bits = ELEMENTS[getattr(solution, name)].bits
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

ROCM_6_4 = Profile(
    name="rocm-6.4",
    targets=("gfx942",),
    type_names=_PLAIN_TYPES | {"fp8_fnuz": "Float8", "bf8_fnuz": "BFloat8"},
    extra_keys={},
    mapping_file=None,
    activations=("relu", "gelu", "silu", "sigmoid"),
    checks_aux_type=False,
    splits_k=False,
    checks_workspace=False,
    untried_keys=("grouped", "stream_k", "tiled_a", "tiled_b"),
)

# The loader is strict about int and bool, and under TENSILE_DB=0x1000 about keys that it does not know.
ROCM_7_2 = Profile(
    name="rocm-7.2",
    targets=tuple(TARGETS),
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

PROFILES = (ROCM_6_4, ROCM_7_2)
