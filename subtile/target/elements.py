"""The element types that specs can name."""

from typing import NamedTuple


class Scaling(NamedTuple):
    """The scales that an element type always comes with. `contract.formats` says how they are stored."""

    name: str
    block: int  # elements along K that share one scale; the least, where a call chooses
    numpy: str  # the dtype of one scale


MX = Scaling("MX", 32, "float8_e8m0fnu")
GROUPS = Scaling("group", 32, "uint32")  # a scale and a zero point in one word
NV = Scaling("NVFP4", 16, "float8_e4m3fn")
MX_BLOCK = MX.block


class Element(NamedTuple):
    name: str
    bits: int
    numpy: str  # dtype name in NumPy or ml_dtypes; narrower types hold one element per byte there
    mnemonic: str  # how instructions spell the format
    scaling: Scaling | None = None
    largest: float | None = None  # where an 8-bit float output saturates

    @property
    def is_integer(self) -> bool:
        return self.mnemonic.startswith("i")

    @property
    def is_mx(self) -> bool:
        return self.scaling == MX

    def suffix_with(self, second: "Element") -> str | None:
        """Name two unscaled inputs as a matrix instruction does. None if no instruction could take both."""
        if self.scaling or second.scaling:
            return None
        if {self.mnemonic, second.mnemonic} <= {"fp8", "bf8"}:
            return f"{self.mnemonic}_{second.mnemonic}"
        return self.mnemonic if self == second else None


ELEMENTS = {
    element.name: element
    for element in (
        Element("bf16", 16, "bfloat16", "bf16"),
        Element("f16", 16, "float16", "f16"),
        Element("f32", 32, "float32", "f32"),
        Element("f64", 64, "float64", "f64"),
        Element("xf32", 32, "float32", "xf32"),
        Element("i8", 8, "int8", "i8"),
        Element("u4", 4, "uint4", "u4", GROUPS),
        Element("u8", 8, "uint8", "u8", GROUPS),
        Element("i32", 32, "int32", "i32"),
        Element("fp8", 8, "float8_e4m3fn", "fp8", largest=448.0),
        Element("bf8", 8, "float8_e5m2", "bf8", largest=57344.0),
        Element("fp8_fnuz", 8, "float8_e4m3fnuz", "fp8", largest=240.0),
        Element("bf8_fnuz", 8, "float8_e5m2fnuz", "bf8", largest=57344.0),
        Element("mxfp8", 8, "float8_e4m3fn", "fp8", MX),
        Element("mxbf8", 8, "float8_e5m2", "bf8", MX),
        Element("mxfp6", 6, "float6_e2m3fn", "fp6", MX),
        Element("mxbf6", 6, "float6_e3m2fn", "bf6", MX),
        Element("mxfp4", 4, "float4_e2m1fn", "fp4", MX),
        Element("nvfp4", 4, "float4_e2m1fn", "fp4", NV),
    )
}

WIDE_TYPES = ("bf16", "f16")  # to which the loops widen narrower inputs
OUTPUT_ELEMENTS = ("f32", "bf16", "f16", "i32", "fp8", "bf8", "fp8_fnuz", "bf8_fnuz", "f64", "i8")
INTEGER_OUTPUTS = ("i32", "i8")  # their epilogues work in i32


def accumulator_type(element: Element) -> Element:
    """Give the type in which products of an element are summed."""
    return ELEMENTS["i32" if element.is_integer else "f64" if element.bits == 64 else "f32"]


def working_type(d: Element) -> Element:
    """Give the type of alpha, beta and the epilogue's arithmetic, for results of type `d`."""
    return accumulator_type(d)
