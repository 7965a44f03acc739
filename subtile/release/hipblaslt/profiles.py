"""The hipBLASLt releases that we write for. Its format has no stable version, so each has a profile."""

from collections.abc import Container
from typing import NamedTuple

from subtile.contract.solution import ANY, Solution, spell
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
    groups: bool = True

    def obstacle(self, solution: Solution) -> str | None:
        """Why this release cannot launch the solution correctly, if it cannot."""
        if solution.target not in self.targets:
            return f"this release does not support {solution.target}"
        if ELEMENTS[solution.a].block_scaled or ELEMENTS[solution.b].block_scaled:
            return "this release's index has no block-scaled types"
        if solution.split_k > 1 and not self.splits_k:
            return "for split-K this release passes no strides of C and D"
        if solution.grouped == "problems" and not self.groups:
            return "grouped GEMM has been tried only with later releases"
        if solution.split_k > 1 and solution.amax:
            return "split-K and amax would both count in hipBLASLt's one synchronizer"
        if solution.tiled_a or solution.tiled_b:
            return f"hipBLASLt does not prepare {'A' if solution.tiled_a else 'B'} in our tiled order"
        if "epilogue" in dict(solution.fragments):
            return "an epilogue fragment may change the result"
        if ELEMENTS[solution.a].is_integer and not ELEMENTS[solution.d].is_integer:
            return "hipBLASLt may pass integer alpha and beta for i8 inputs; this kernel takes them as f32"
        if solution.bias_gradient == "d" and not self.checks_workspace:
            return "D's bias gradient needs a workspace, which we ask of later releases only"
        if solution.bias_gradient == "d" and solution.split_k > 1:
            return "split-K and D's bias gradient would both use hipBLASLt's one workspace"
        if solution.gradient and solution.bias != "none" and solution.bias_gradient == "none":
            return "with a gradient, hipBLASLt takes a bias for an output"
        return self._unknown_key(solution)

    def _unknown_key(self, solution: Solution) -> str | None:
        stated = _STATED_VALUES | {"target": self.targets} | dict.fromkeys("abd", self.type_names)
        stated["activation"] = (ANY, *(self.derivatives if solution.gradient else self.activations))
        stated["aux"] = self.type_names if self.checks_aux_type else (solution.d,)
        for key, value in solution._asdict().items():
            is_default = key in solution._field_defaults and value == solution._field_defaults[key]
            if key == "fragments":
                is_default = all(point in ("prologue", "loop") for point, _ in value)
            if not (is_default or key in _INTERNAL_KEYS or value in stated.get(key, ())):
                return f"the export cannot state `{key}: {spell(value)}` to hipBLASLt"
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
    groups=False,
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
