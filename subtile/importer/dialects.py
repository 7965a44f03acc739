"""What a logic file's type codes mean.

A code is a position in the list of types in the generator's `DataType.py`. TensileLite (hipBLASLt) has i64
at 9 and classic Tensile (rocBLAS) does not, so above 8 one code means two things, and no file says which
generator wrote it. We tell from its other contents, and refuse it if we cannot.
"""

from typing import NamedTuple

from subtile.base.errors import SubtileError
from subtile.importer.logic import LogicFile


class Dialect(NamedTuple):
    name: str
    types: tuple[str, ...]  # by code; `x/y` is x for A and y for B
    keys: frozenset[str]  # of the problem type
    library_types: frozenset[str]


_SHARED = ("f32", "f64", "complex f32", "complex f64", "f16", "i8x4", "i32", "bf16", "i8")
_FNUZ = ("fp8_fnuz", "bf8_fnuz", "fp8_fnuz/bf8_fnuz", "bf8_fnuz/fp8_fnuz")
_WITH_BLOCK_SCALES = ("fp6", "bf6", "fp4", "e8m0", "e5m3", "u4")  # the last is int4, in any encoding

# The first dialect whose keys a file has is the file's. TensileLite is first because it began as a copy of
# classic Tensile, and its older files still have classic keys.
DIALECTS = (
    Dialect(
        "TensileLite",
        (*_SHARED, "i64", "xf32", *_FNUZ, "fp8", "bf8", "fp8/bf8", "bf8/fp8", *_WITH_BLOCK_SCALES),
        frozenset(
            {"Activation", "ActivationType", "UseBias", "UseE", "Gradient", "GroupedGemm", "UseScaleAB"}
            | {"DataTypeA", "DataTypeB", "MacDataTypeA", "MacDataTypeB", "MXBlockA", "MXBlockB"}
        ),
        frozenset({"Equality", "GridBased", "FreeSize", "Range", "Prediction"}),
    ),
    Dialect(
        "classic Tensile",
        (*_SHARED, "xf32", *_FNUZ),
        frozenset(
            {"Fp32toFp8SWClip", "Fp8NoPackUpConversion", "Fp16AltImpl", "Fp16AltImplRound"}
            | {"ConvolutionConfig", "ZeroPadA", "ZeroPadB"}
        ),
        frozenset({"DecisionTree"}),
    ),
)
# Before the OCP formats had codes of their own, the 8-bit codes stood for whichever format the GPU has.
_TARGETS_WITH_OCP_UNDER_FNUZ_CODES = ("gfx1200", "gfx1201")
# A missing compute type is D's. `HighPrecisionAccumulate` widens it, if it is also the inputs' type.
_WIDENED = {"f16": "f32", "bf16": "f32", "i8": "i32"}


class GemmTypes(NamedTuple):
    stored: tuple[str, str]  # A and B, in memory
    multiplied: tuple[str, str]  # A and B, as the instruction takes them
    d: str
    compute: str  # of alpha and beta
    biases: tuple[str, ...]
    aux: str


def read_types(logic: LogicFile) -> GemmTypes:
    readings: dict[str, GemmTypes] = {}
    faults = []
    for dialect in _possible_dialects(logic):
        try:
            readings[dialect.name] = _read_as(dialect, logic)
        except SubtileError as fault:
            faults.append(fault)
    if not readings:
        raise faults[0]
    if len(set(readings.values())) > 1:
        meanings = " but ".join(f"{_described(types)} to {name}" for name, types in readings.items())
        raise SubtileError(
            f"cannot tell which generator wrote it, and its type codes mean {meanings}: "
            "add to its problem type `UseBias: 0` for TensileLite, or `ZeroPadA: []` for classic Tensile"
        )
    return readings.popitem()[1]


def _possible_dialects(logic: LogicFile) -> list[Dialect]:
    given = logic.problem_type.given
    by_keys = [dialect for dialect in DIALECTS if dialect.keys & given]
    by_library = [dialect for dialect in DIALECTS if logic.library_type in dialect.library_types]
    return by_keys[:1] or by_library or list(DIALECTS)


def _read_as(dialect: Dialect, logic: LogicFile) -> GemmTypes:
    keys = logic.problem_type

    def name(*codes: int | None, side: int = 0) -> str:
        """Name the type of the first code that the file gives, for A (side 0) or B (side 1)."""
        code = next(code for code in (*codes, keys.data_type) if code is not None)
        if not 0 <= code < len(dialect.types):
            raise SubtileError(f"ProblemType: the type code {code} is not one of {dialect.name}'s")
        found = dialect.types[code].split("/")[-side]
        return found.removesuffix("_fnuz") if logic.target in _TARGETS_WITH_OCP_UNDER_FNUZ_CODES else found

    multiplied = name(keys.mac_data_type_a), name(keys.mac_data_type_b, side=1)
    stored = (
        name(keys.data_type_a, keys.mac_data_type_a),
        name(keys.data_type_b, keys.mac_data_type_b, side=1),
    )
    compute = name(keys.compute_data_type, keys.dest_data_type)
    if keys.compute_data_type is None and keys.high_precision_accumulate and compute == multiplied[0]:
        compute = _WIDENED.get(compute, compute)
    if multiplied == ("f32", "f32"):
        math = name(keys.f32_xdl_math_op)
        if math not in ("f32", "xf32"):
            raise SubtileError(
                f"ProblemType.F32XdlMathOp: {dialect.name} reads it as {math}, not f32 or xf32"
            )
        multiplied = math, math
    biases = tuple(map(name, dict.fromkeys(keys.bias_data_type_list)))
    aux = name(keys.data_type_e, keys.dest_data_type) if keys.use_e else "none"
    return GemmTypes(stored, multiplied, name(keys.dest_data_type), compute, biases, aux)


def _described(types: GemmTypes) -> str:
    biases = f" with a bias of {' or '.join(types.biases)}" if types.biases else ""
    return f"{' x '.join(types.stored)} -> {types.d}{biases}"
