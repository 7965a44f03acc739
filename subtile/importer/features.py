"""What a problem type asks for beyond a plain GEMM, as spec keys.

A feature is optional if Tensile also runs the kernel for requests without it. We may drop one of those,
and say so. Any other feature that we lack makes it a different problem, and the file is refused.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from subtile.contract.keys import ANY
from subtile.contract.operations.activation import ACTIVATIONS
from subtile.contract.operations.bias import BIAS_TYPES
from subtile.importer.dialects import GemmTypes
from subtile.importer.logic import TensileProblem

SpecKeys = Mapping[str, Any]


class Feature(NamedTuple):
    name: str  # as messages say it, with the problem type's key
    optional: bool = False
    spec_keys: SpecKeys | None = None  # None if specs cannot ask for it


# Features that one key of the problem type switches on. To carry one over, give its row `spec_keys`.
SWITCHES = {
    "GroupedGemm": Feature("grouped GEMM", spec_keys={"grouped": "problems"}),
    "OutputAmaxD": Feature("an amax output", spec_keys={"amax": True}),
    "Sparse": Feature("structured sparsity"),
    "StochasticRounding": Feature("stochastic rounding"),
    "SwizzleTensorA": Feature("a swizzled A", spec_keys={"tiled_a": True}),
    "SwizzleTensorB": Feature("a swizzled B", spec_keys={"tiled_b": True}),
    "MirrorDimsA": Feature("a mirrored A"),
    "MirrorDimsB": Feature("a mirrored B"),
    "SetConstStrideA": Feature("a fixed stride of A"),
    "SetConstStrideB": Feature("a fixed stride of B"),
    "ZeroPadA": Feature("a zero-padded A"),
    "ZeroPadB": Feature("a zero-padded B"),
    "UseGateResidual": Feature("a gated residual"),
    "FusedGemmA2A": Feature("a fused all-to-all"),
    "FusedA2A": Feature("a fused all-to-all"),
    "Fp16AltImpl": Feature("f16 inputs multiplied as bf16"),
    "Fp16AltImplRound": Feature("f16 inputs rounded to bf16"),
    "UseScaleCD": Feature("the scales of C and D", True, {"scale_cd": True}),
    "UseInitialStrides": Feature("non-unit inner strides", optional=True),
    "UseInitialStridesAB": Feature("non-unit inner strides of A and B", optional=True),
    "UseInitialStridesCD": Feature("non-unit inner strides of C and D", optional=True),
}
ACTIVATION_SETS = ("hipblaslt_all", "all")  # Tensile's kernels choose among these at run time
INPUT_SCALES = ("scalar", "vector")

_AXES = {1: "m", 2: "n", 3: ANY}  # of UseBias and UseScaleAlphaVec
# Keys that Tensile derives from the others, that leave the result alone, or that matter only to a feature
# or type that is checked by itself.
_IMMATERIAL = re.compile(
    r"Ind(ex|ices).*|NumIndices.*|TotalIndices|Tensor[01]|Tile([AB]|AwareSelection)|TLU.*|Assigned.*"
    r"|Activation(ComputeDataType|NoGuard|HPA)"
    r"|BetaOnlyUseBias|UseBeta|SilentHighPrecisionAccumulate|SupportUserArgs|DataTypeAmaxD|Int4EncodingA"
    r"|isMixMode|ComplexConjugate[AB]|Fp32toFp8SWClip|Fp8NoPackUpConversion"
    r"|ScaleBlockSizes?A|ScaleZeroPointA|GateResidualDataTypeList"
)


def wanted_features(keys: TensileProblem, types: GemmTypes) -> list[Feature]:
    extra = {key: value for key, value in (keys.model_extra or {}).items() if value != "Disabled"}
    switched = [row._replace(name=f"{row.name} ({key})") for key, row in SWITCHES.items() if extra.get(key)]
    if not keys.strided_batched:
        switched.append(Feature("batches as arrays of pointers (StridedBatched: false)"))
    epilogue = *_bias(keys, types), *_activation(keys, types), *_alpha_vector(keys), *_input_scales(keys)
    return [*switched, *epilogue]


def unknown_keys(keys: TensileProblem) -> list[str]:
    given = (key for key, value in (keys.model_extra or {}).items() if value)
    return [key for key in given if key not in SWITCHES and not _IMMATERIAL.fullmatch(key)]


def _bias(keys: TensileProblem, types: GemmTypes) -> Iterator[Feature]:
    if not keys.use_bias:
        return
    listed = types.biases or ("f32",)
    known = [name for name in listed if name in BIAS_TYPES]
    for name in (name for name in listed if name not in known):
        yield Feature(f"the {name} bias (BiasDataTypeList)", optional=True)
    if not known:
        return
    bias = {"bias": known[0] if len(known) == 1 else ANY}
    if keys.gradient:
        source = keys.bias_src.lower()
        summed = bias | {"bias_gradient": source} if source in ("a", "b", "d") else None
        # D's comes with a derivative, which Tensile also runs alone.
        yield Feature(f"the bias gradient of {keys.bias_src} (Gradient)", keys.use_e, summed)
    elif axis := _AXES.get(keys.use_bias):
        yield Feature("the bias (UseBias)", True, bias | ({"bias_axis": axis} if axis != "m" else {}))
    else:
        yield Feature(f"a bias of the form {keys.use_bias} (UseBias)")


def _activation(keys: TensileProblem, types: GemmTypes) -> Iterator[Feature]:
    default = "hipblaslt_all" if keys.activation else "none"
    chosen = "none" if keys.activation is False else (keys.activation_type or default).lower()
    is_set, name = chosen in ACTIVATION_SETS, f"the activation {chosen!r} (ActivationType)"
    if keys.gradient and keys.use_e:
        kind = ANY if is_set else chosen.removeprefix("d")
        derivative = {"activation": kind, "gradient": True, "aux": types.aux}
        yield Feature(f"the derivative of {name}", False, derivative if kind in (ANY, *ACTIVATIONS) else None)
        return
    if keys.gradient and not keys.use_bias:
        yield Feature("a gradient of neither an activation nor a bias (Gradient)")
    if keys.use_e:
        yield Feature("an auxiliary output (UseE)", spec_keys={"aux": types.aux})
    if is_set:
        yield Feature(name, True, {"activation": ANY})
        if chosen == "all":
            yield Feature("the activations that hipBLASLt lacks (ActivationType: all)", optional=True)
    elif chosen != "none":
        yield Feature(name, spec_keys={"activation": chosen} if chosen in ACTIVATIONS else None)


def _alpha_vector(keys: TensileProblem) -> Iterator[Feature]:
    axis = _AXES.get(keys.use_scale_alpha_vec)
    if axis in ("m", ANY):
        yield Feature("the alpha vector (UseScaleAlphaVec)", True, {"alpha_vector": True})
    if keys.use_scale_alpha_vec and axis != "m":
        yield Feature("the alpha vector along N (UseScaleAlphaVec)", optional=True)


def _input_scales(keys: TensileProblem) -> list[Feature]:
    form = "scalar" if keys.use_scale_ab is True else (keys.use_scale_ab or "").lower()
    if form in INPUT_SCALES:
        return [Feature(f"`scale: {form}` (UseScaleAB)", True, {"scale": form})]
    return [Feature(f"input scales of the form {form!r} (UseScaleAB)")] if form else []
