"""A logic file's problem type as spec keys.

A feature is optional if Tensile also runs the kernel for requests without it. We may drop one of those,
and say so. Any other feature that we lack makes it a different problem, and the file is refused.
"""

import re
from typing import NamedTuple

from subtile.base.errors import SubtileError
from subtile.contract.solution import ACTIVATIONS, BIAS_TYPES, Solution
from subtile.geometry import Infeasible, plan
from subtile.importer.logic import LogicFile, ProblemType
from subtile.target import ELEMENTS, MX_BLOCK, OUTPUT_ELEMENTS, TARGETS, matrix_ops

# Tensile's type codes. A pair is the type of A, then of B.
_TYPES = {
    **{0: "f32", 1: "f64", 2: "complex f32", 3: "complex f64", 4: "f16", 5: "i8x4", 6: "i32", 7: "bf16"},
    **{8: "i8", 9: "i64", 10: "xf32", 11: "fp8_fnuz", 12: "bf8_fnuz", 15: "fp8", 16: "bf8"},
    **{19: "fp6", 20: "bf6", 21: "fp4"},
}
_PAIRS = {13: (11, 12), 14: (12, 11), 17: (15, 16), 18: (16, 15)}
_XF32, _E8 = 10, 22
_BIAS_ALONG_M, _BIAS_ALONG_N = 1, 2

_ESSENTIAL = {
    "Gradient": "a gradient epilogue",
    "GroupedGemm": "grouped GEMM",
    "UseE": "an auxiliary output",
    "OutputAmaxD": "an amax output",
    "Sparse": "structured sparsity",
    "StochasticRounding": "stochastic rounding",
    "SwizzleTensorA": "a swizzled A",
    "SwizzleTensorB": "a swizzled B",
    "MirrorDimsA": "a mirrored A",
    "MirrorDimsB": "a mirrored B",
    "SetConstStrideA": "a fixed stride of A",
    "SetConstStrideB": "a fixed stride of B",
    "UseGateResidual": "a gated residual",
    "FusedGemmA2A": "a fused all-to-all",
    "ScaleBlockSizeA": "block dequantization",
}
_OPTIONAL = {
    "UseScaleAlphaVec": "the alpha vector",
    "UseScaleCD": "the scales of C and D",
    "UseInitialStridesAB": "non-unit inner strides of A and B",
    "UseInitialStridesCD": "non-unit inner strides of C and D",
}
# Keys that Tensile derives from the others, or that matter only to a feature that is checked above.
_IMMATERIAL = re.compile(
    r"Ind(ex|ices).*|NumIndices.*|TotalIndices|Tensor[01]|Tile.*|TLU.*|Assigned.*|Activation.*|Batched|BiasSrc"
    r"|BetaOnlyUseBias|UseBeta|.*HighPrecisionAccumulate|SupportUserArgs|DataType(E|AmaxD)|Int4EncodingA|isMixMode"
)
_ACTIVATION_SETS = {"none": (), "hipblaslt_all": ("relu", "gelu"), "all": ACTIVATIONS}


class Inexpressible(SubtileError):
    """The file is sound, but no spec computes its problem."""

    def __init__(self, reasons: list[str], solutions: int) -> None:
        super().__init__(f"cannot be expressed: {'; '.join(reasons)}")
        self.reasons = reasons
        self.solutions = solutions


class Problem(NamedTuple):
    base: Solution  # the smallest solution for these types and layout, with no epilogue
    epilogue: dict[str, tuple[str, ...]]  # spec keys to sweep, since our kernels each have one epilogue
    notes: list[str]


def read_problem(logic: LogicFile) -> Problem:
    keys, target = logic.problem_type, logic.architecture_name.lower()
    try:
        if reasons := _missing_features(keys, target):
            raise Inexpressible(reasons, len(logic.solutions))
        base = _base_solution(keys, target)
        notes = _dropped_features(keys)
        epilogue = {
            "bias": _biases(keys, base, notes),
            "activation": _activations(keys, base, notes),
            "scale": _scales(keys, base, notes),
        }
    except _Lacking as error:
        raise Inexpressible([str(error)], len(logic.solutions)) from None
    return Problem(base, {key: values for key, values in epilogue.items() if values}, notes)


class _Lacking(Exception):
    pass


def _missing_features(keys: ProblemType, target: str) -> list[str]:
    extra = keys.model_extra or {}
    reasons = [f"{feature} ({key})" for key, feature in _ESSENTIAL.items() if extra.get(key)]
    if target not in TARGETS:
        reasons.insert(0, f"the target {target!r}, which is not one of {', '.join(TARGETS)}")
    if keys.operation_type.upper() != "GEMM":
        reasons.append(f"the operation {keys.operation_type!r} (OperationType)")
    if not keys.strided_batched:
        reasons.append("batches as arrays of pointers (StridedBatched: false)")
    return reasons


def _dropped_features(keys: ProblemType) -> list[str]:
    notes = []
    for key in (key for key, value in (keys.model_extra or {}).items() if value):
        if key in _OPTIONAL:
            notes.append(f"dropped {_OPTIONAL[key]} ({key}): the kernels do not claim it")
        elif not _IMMATERIAL.fullmatch(key):
            notes.append(f"ignored the unknown problem key {key!r}: check that it leaves the result alone")
    return notes


def _base_solution(keys: ProblemType, target: str) -> Solution:
    a = _input_type(keys, 0, keys.data_type_a, keys.mac_data_type_a, keys.block_a, keys.block_scale_a)
    b = _input_type(keys, 1, keys.data_type_b, keys.mac_data_type_b, keys.block_b, keys.block_scale_b)
    d = _type_name(keys.data_type if keys.dest_data_type is None else keys.dest_data_type)
    if d not in OUTPUT_ELEMENTS:
        raise _Lacking(f"{d} output (DestDataType)")
    compute = "i32" if d == "i32" else "f32"
    if keys.compute_data_type is not None and (wanted := _type_name(keys.compute_data_type)) != compute:
        raise _Lacking(f"{wanted} alpha and beta with {d} output (ComputeDataType)")
    layout = "NT"[keys.transpose_a] + "NT"[keys.transpose_b]
    instructions = matrix_ops(target, a, b)
    base = Solution(target, a, b, d, layout, instructions[0].shape if instructions else (16, 16, 32), (1, 1))
    for depth in (1, 2, 4):  # some types need more than one instruction's K
        solution = base._replace(tile=(64, 64, base.tile[2] * depth))
        if (fault := _fault(solution)) is None:
            return solution
    raise _Lacking(fault)


def _input_type(
    keys: ProblemType, side: int, stored: int | None, multiplied: int | None, block: int, scale: int | str
) -> str:
    """The type of A (side 0) or B (side 1)."""
    multiplied = keys.data_type if multiplied is None else multiplied
    name = _type_name(multiplied, side)
    if stored is not None and _type_name(stored, side) != name:
        raise _Lacking("an input that the kernel converts to another type first (DataTypeA, DataTypeB)")
    if block and (block != MX_BLOCK or scale not in (_E8, "E8")):
        raise _Lacking(f"block scales other than one E8M0 value per {MX_BLOCK} elements (MXBlockA, MXBlockB)")
    if block:
        name = f"mx{name}"
    elif name == "f32" and keys.f32_xdl_math_op == _XF32:
        name = "xf32"
    if name not in ELEMENTS or name == "i32":
        raise _Lacking(f"{name} inputs (DataType)")
    return name


def _type_name(code: int, side: int = 0) -> str:
    return _TYPES.get(_PAIRS[code][side] if code in _PAIRS else code, f"type {code}")


def _biases(keys: ProblemType, base: Solution, notes: list[str]) -> tuple[str, ...]:
    if keys.use_bias & _BIAS_ALONG_N:
        notes.append("dropped the bias along N (UseBias): ours runs along M")
    if not keys.use_bias & _BIAS_ALONG_M:
        return ()
    wanted = list(dict.fromkeys(map(_type_name, keys.bias_data_type_list))) or ["f32"]
    notes += [f"dropped the {name} bias: no spec has that type" for name in wanted if name not in BIAS_TYPES]
    return _supported(base, "bias", [name for name in wanted if name in BIAS_TYPES], notes)


def _activations(keys: ProblemType, base: Solution, notes: list[str]) -> tuple[str, ...]:
    default = "hipblaslt_all" if keys.activation else "none"
    kind = "none" if keys.activation is False else (keys.activation_type or default).lower()
    if kind not in _ACTIVATION_SETS:
        if kind not in ACTIVATIONS or _fault(base._replace(activation=kind)):
            raise _Lacking(f"the activation {kind!r} with {base.d} output (ActivationType)")
        return (kind,)
    # Tensile has no GELU or SiLU for integers either, so leaving them out loses nothing.
    kept = tuple(name for name in _ACTIVATION_SETS[kind] if not _fault(base._replace(activation=name)))
    if kind != "none":
        notes.append(
            f"`{kind}` became a kernel for each of: {', '.join(kept)}; other activations are dropped"
        )
    return kept


def _scales(keys: ProblemType, base: Solution, notes: list[str]) -> tuple[str, ...]:
    kind = "scalar" if keys.use_scale_ab is True else (keys.use_scale_ab or "").lower()
    if kind not in ("", "scalar", "vector"):
        raise _Lacking(f"input scales of kind {kind!r} (UseScaleAB)")
    return _supported(base, "scale", [kind] if kind else [], notes)


def _supported(base: Solution, key: str, values: list[str], notes: list[str]) -> tuple[str, ...]:
    faults = {value: _fault(base._replace(**{key: value})) for value in values}  # type: ignore[arg-type]
    notes += [f"dropped `{key}: {value}`: {fault}" for value, fault in faults.items() if fault]
    return tuple(value for value, fault in faults.items() if not fault)


def _fault(solution: Solution) -> str | None:
    try:
        plan(solution)
    except Infeasible as why:
        return why.rule
    return None
