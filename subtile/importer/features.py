"""What a problem type asks for beyond a plain GEMM, as spec keys.

A feature is optional if Tensile also runs the kernel for requests without it. We may drop one of those,
and say so. Any other feature that we lack makes it a different problem, and the file is refused.
"""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from subtile.contract.solution import ACTIVATIONS, BIAS_TYPES
from subtile.importer.dialects import GemmTypes
from subtile.importer.logic import ProblemType

SpecKeys = Mapping[str, Any]


class Feature(NamedTuple):
    name: str  # as messages say it, with the problem type's key
    optional: bool = False
    spec_keys: SpecKeys | None = None  # None if specs cannot ask for it


# Features that one key of the problem type switches on. To carry one over, give its row `spec_keys`.
SWITCHES = {
    "Gradient": Feature("a gradient epilogue"),
    "GroupedGemm": Feature("grouped GEMM"),
    "UseE": Feature("an auxiliary output"),
    "OutputAmaxD": Feature("an amax output"),
    "Sparse": Feature("structured sparsity"),
    "StochasticRounding": Feature("stochastic rounding"),
    "SwizzleTensorA": Feature("a swizzled A"),
    "SwizzleTensorB": Feature("a swizzled B"),
    "MirrorDimsA": Feature("a mirrored A"),
    "MirrorDimsB": Feature("a mirrored B"),
    "SetConstStrideA": Feature("a fixed stride of A"),
    "SetConstStrideB": Feature("a fixed stride of B"),
    "ZeroPadA": Feature("a zero-padded A"),
    "ZeroPadB": Feature("a zero-padded B"),
    "UseGateResidual": Feature("a gated residual"),
    "FusedGemmA2A": Feature("a fused all-to-all"),
    "ScaleBlockSizeA": Feature("block dequantization"),
    "Fp16AltImpl": Feature("f16 inputs multiplied as bf16"),
    "Fp16AltImplRound": Feature("f16 inputs rounded to bf16"),
    "UseScaleAlphaVec": Feature("the alpha vector", optional=True),
    "UseScaleCD": Feature("the scales of C and D", optional=True),
    "UseInitialStrides": Feature("non-unit inner strides", optional=True),
    "UseInitialStridesAB": Feature("non-unit inner strides of A and B", optional=True),
    "UseInitialStridesCD": Feature("non-unit inner strides of C and D", optional=True),
}
# Tensile's kernels choose among these at run time. Each value here becomes a kernel.
ACTIVATION_SETS = {"none": (), "hipblaslt_all": ("relu", "gelu"), "all": ("relu", "gelu", "silu")}
INPUT_SCALES = ("scalar", "vector")

_BIAS_ALONG_M, _BIAS_ALONG_N = 1, 2
# Keys that Tensile derives from the others, that leave the result alone, or that matter only to a feature
# or type that is checked by itself.
_IMMATERIAL = re.compile(
    r"Ind(ex|ices).*|NumIndices.*|TotalIndices|Tensor[01]|Tile.*|TLU.*|Assigned.*|Activation.*|BiasSrc"
    r"|BetaOnlyUseBias|UseBeta|SilentHighPrecisionAccumulate|SupportUserArgs|DataType(E|AmaxD)|Int4EncodingA"
    r"|isMixMode|ComplexConjugate[AB]|Fp32toFp8SWClip|Fp8NoPackUpConversion"
)


def wanted_features(keys: ProblemType, types: GemmTypes) -> list[Feature]:
    """Features that give one spec key several values are alternatives, and become a kernel each."""
    extra = keys.model_extra or {}
    switched = [row._replace(name=f"{row.name} ({key})") for key, row in SWITCHES.items() if extra.get(key)]
    if not keys.strided_batched:
        switched.append(Feature("batches as arrays of pointers (StridedBatched: false)"))
    return [*switched, *_biases(keys, types), *_activations(keys), *_input_scales(keys)]


def unknown_keys(keys: ProblemType) -> list[str]:
    given = (key for key, value in (keys.model_extra or {}).items() if value)
    return [key for key in given if key not in SWITCHES and not _IMMATERIAL.fullmatch(key)]


def _biases(keys: ProblemType, types: GemmTypes) -> list[Feature]:
    along_m = (types.biases or ("f32",)) if keys.use_bias & _BIAS_ALONG_M else ()
    along_n = [Feature("the bias along N (UseBias)", optional=True)] if keys.use_bias & _BIAS_ALONG_N else []
    return along_n + [
        Feature(f"the {name} bias (BiasDataTypeList)", True, {"bias": name} if name in BIAS_TYPES else None)
        for name in along_m
    ]


def _activations(keys: ProblemType) -> list[Feature]:
    default = "hipblaslt_all" if keys.activation else "none"
    chosen = "none" if keys.activation is False else (keys.activation_type or default).lower()
    is_set = chosen in ACTIVATION_SETS
    features = [
        Feature(
            f"the activation {name!r} (ActivationType)",
            optional=is_set,
            spec_keys={"activation": name} if name in ACTIVATIONS else None,
        )
        for name in ACTIVATION_SETS.get(chosen, (chosen,))
    ]
    if is_set and features:
        features.append(Feature(f"the other activations of `{chosen}` (ActivationType)", optional=True))
    return features


def _input_scales(keys: ProblemType) -> list[Feature]:
    form = "scalar" if keys.use_scale_ab is True else (keys.use_scale_ab or "").lower()
    if form in INPUT_SCALES:
        return [Feature(f"`scale: {form}` (UseScaleAB)", True, {"scale": form})]
    return [Feature(f"input scales of the form {form!r} (UseScaleAB)")] if form else []
