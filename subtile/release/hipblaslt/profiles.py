"""The hipBLASLt releases that we write for. Its format has no stable version, so each has a profile."""

from typing import NamedTuple

from subtile.contract.solution import Solution
from subtile.target import ELEMENTS


class Profile(NamedTuple):
    name: str
    targets: tuple[str, ...]
    type_names: dict[str, str]
    extra_keys: dict[str, dict[str, object]]  # required by this release, by section of a solution's record
    mapping_file: str | None  # says which shard holds which solution index

    def obstacle(self, solution: Solution) -> str | None:
        """Why this release cannot launch the solution correctly, if it cannot."""
        if solution.target not in self.targets:
            return f"this release does not support {solution.target}"
        if ELEMENTS[solution.a].block_scaled or ELEMENTS[solution.b].block_scaled:
            return "this release's index has no block-scaled types"
        if solution.split_k > 1:
            return "split-K needs our workspace argument and reducer, which hipBLASLt does not know"
        if solution.tiled_b:
            return "hipBLASLt does not prepare B in our tiled order"
        if "epilogue" in dict(solution.fragments):
            return "an epilogue fragment may change the result"
        if ELEMENTS[solution.a].is_integer and not ELEMENTS[solution.d].is_integer:
            return "hipBLASLt may pass integer alpha and beta for i8 inputs; this kernel takes them as f32"
        return None


_PLAIN_TYPES = {
    "f32": "Float",
    "xf32": "Float",  # told apart by the F32XdlMathOp predicate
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
)

# The loader is strict about int and bool, but ignores keys that it does not know.
ROCM_7_2 = Profile(
    name="rocm-7.2",
    targets=("gfx942", "gfx950"),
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
            "customMainLoopScheduling": 0,
        },
    },
    mapping_file="TensileLiteLibrary_lazy_Mapping.dat",
)

PROFILES = (ROCM_6_4, ROCM_7_2)
