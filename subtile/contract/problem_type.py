"""What a kernel computes, apart from any size. A solution has a problem type, and so does a call."""

from typing import Annotated, Any, NamedTuple

from subtile.contract.epilogue import EPILOGUE_KEYS, Epilogue
from subtile.contract.keys import Key, choice, keys_of, switch
from subtile.contract.utilities import GEMM, UTILITIES
from subtile.target import ELEMENTS, OUTPUT_ELEMENTS
from subtile.target.elements import WIDE_TYPES

LAYOUTS = ("TN", "NN", "NT", "TT")
_INPUTS = tuple(name for name in ELEMENTS if name != "i32")
COMPUTED_IN_8_BITS = (
    *("fp8", "bf8", "fp8xbf8", "bf8xfp8"),
    *("fp8_fnuz", "bf8_fnuz", "fp8_fnuzxbf8_fnuz", "bf8_fnuzxfp8_fnuz"),
)
COMPUTE_TYPES = ("none", *WIDE_TYPES, *COMPUTED_IN_8_BITS)
_COMPUTE = choice("Type to which the loop converts both inputs, or A's and B's as AxB.", COMPUTE_TYPES, "as")


class ProblemType(NamedTuple):
    a: Annotated[str, Key("Type of A.", _INPUTS)]
    b: Annotated[str, Key("Type of B. The default is A's.", _INPUTS)]
    d: Annotated[str, Key("Type of C and D.", OUTPUT_ELEMENTS)]
    layout: Annotated[str, Key("Transposes, as in column-major BLAS.", LAYOUTS)]
    tiled_a: Annotated[bool, switch("A arrives pre-tiled, as the runtime prepares it.", "tileda")] = False
    tiled_b: Annotated[bool, switch("B arrives pre-tiled, as the runtime prepares it.", "tiledb")] = False
    plain_scales: Annotated[
        bool, switch("B's MX or NVFP4 scales are row-major, not swizzled.", "plainscales")
    ] = False
    large_groups: Annotated[
        bool, switch("Only for u4 in groups of 128 or more, which is faster with few columns.", "largegroups")
    ] = False
    grouped: Annotated[
        str, choice("Many GEMMs of unlike sizes at once.", ("none", "experts", "problems"), "")
    ] = "none"
    pointer_array: Annotated[bool, switch("A, B, C and D are arrays of pointers.", "ptrs")] = False
    kernel: Annotated[str, choice("What it computes, if not a GEMM.", (GEMM, *UTILITIES), "")] = GEMM
    small_groups: Annotated[
        bool, switch("For u4 or u8 in groups of 16, or with any multiple of 8 as K.", "smallgroups")
    ] = False
    compute: Annotated[str, _COMPUTE] = "none"
    epilogue: Epilogue = Epilogue()

    @classmethod
    def of(cls, a: str, b: str, d: str, layout: str, **keys: Any) -> "ProblemType":
        """Make a problem type from a spec's keys, which do not set the epilogue's apart."""
        return cls(a, b, d, layout).with_keys(**keys)

    @property
    def spec_keys(self) -> dict[str, Any]:
        return dict(zip(PROBLEM_KEYS, (*self[:-1], *self.epilogue), strict=True))

    @property
    def compute_types(self) -> tuple[str, str]:
        """The types in which A and B are multiplied. Unasked, a narrow input takes the other's 16 bits."""
        if self.compute != "none":
            first, _, second = self.compute.partition("x")
            return first, second or first
        narrow, wide = sorted((self.a, self.b), key=lambda name: ELEMENTS[name].bits)
        return (wide, wide) if wide in WIDE_TYPES and narrow not in WIDE_TYPES else (self.a, self.b)

    @property
    def wide_type(self) -> str | None:
        """The 16-bit type in which the inputs are multiplied, if they are."""
        return name if (name := self.compute_types[0]) in WIDE_TYPES else None

    def key(self, name: str) -> Any:
        return getattr(self.epilogue if name in EPILOGUE_KEYS else self, name)

    def with_keys(self, **keys: Any) -> "ProblemType":
        if fused := {name: keys.pop(name) for name in keys.keys() & EPILOGUE_KEYS}:
            keys["epilogue"] = keys.get("epilogue", self.epilogue)._replace(**fused)
        return self._replace(**keys) if keys else self

    def settled(self, turn: int = 0) -> "ProblemType":
        """Give a type that a call may ask of this one: each `any` takes one of its values, by turns."""
        return self._replace(epilogue=self.epilogue.settled(self.d, turn))


PROBLEM_KEYS = keys_of(ProblemType) | EPILOGUE_KEYS
STATED_KEYS = {name: key for name, key in PROBLEM_KEYS.items() if key.values}  # that specs and calls give
