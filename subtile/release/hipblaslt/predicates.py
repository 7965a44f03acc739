"""The predicates that keep hipBLASLt from giving a kernel a problem that it would get wrong.

The host compares nothing else with a request, and may launch a kernel for any size that they allow.
"""

from collections.abc import Collection, Iterable
from typing import Any

from subtile.contract import abi
from subtile.contract.kernel import OFFSET_LIMIT, SIZE_LIMIT, WORK_ITEM_LIMIT, KernelInfo
from subtile.contract.solution import Solution
from subtile.release.hipblaslt.profiles import Profile
from subtile.target import ELEMENTS

Node = dict[str, Any]

SIZE_AXES = (0, 1, 3)  # M, N and K, as size predicates number them; 2 is the batch
BIAS_SOURCE_D = 3
_HOST_OFFSET_LIMIT = 1 << 32
_HOST_WORKGROUP_LIMIT = 1 << 24


def check(kind: str, value: object = None, index: int | None = None) -> Node:
    fields = {"type": kind, "index": index, "value": value}
    return {key: field for key, field in fields.items() if field is not None}


def all_of(predicates: Iterable[Node]) -> Node:
    return check("And", list(predicates))


def any_of(predicates: Iterable[Node]) -> Node:
    return check("Or", list(predicates))


def processor(target: str, compute_units: int | None = None) -> Node:
    gpu = check("Processor", target)
    return check("AMDGPU", all_of([gpu, check("CUCount", compute_units)]) if compute_units else gpu)


def processor_without(target: str, compute_units: Collection[int]) -> Node:
    """The target, unless it has one of these numbers of compute units."""
    if not compute_units:
        return processor(target)
    excluded = any_of(check("CUCount", count) for count in compute_units)
    return check("AMDGPU", all_of([check("Processor", target), check("Not", excluded)]))


def compute_type(solution: Solution) -> str:
    """That of alpha and beta."""
    return next(argument.kind for argument in abi.arguments(solution) if argument.name == "alpha")


def bias_types(solution: Solution) -> tuple[str, ...]:
    return () if solution.bias == "none" else (solution.bias,)


def activations(solution: Solution) -> tuple[str, ...]:
    return () if solution.activation == "none" else (solution.activation,)


def operation(solution: Solution) -> str:
    a = "Alik" if solution.layout[0] == "T" else "Ailk"
    b = "Bjlk" if solution.layout[1] == "T" else "Bljk"
    return f"Contraction_l_{a}_{b}_Cijk_Dijk"


def problem_type(solution: Solution, profile: Profile) -> Node:
    """The record that decides which arguments the host packs; `contract.abi` is the kernel's side of it."""
    names = profile.type_names
    a, b, d = names[solution.a], names[solution.b], names[solution.d]
    compute = names[compute_type(solution)]
    has_bias, has_activation = solution.bias != "none", solution.activation != "none"
    return {
        "operationIdentifier": operation(solution),
        "transA": solution.layout[0] == "T",
        "transB": solution.layout[1] == "T",
        "aType": a,
        "bType": b,
        "cType": d,
        "dType": d,
        "computeInputType": a if a == b else a.removesuffix("_fnuz") + b,  # as in Float8BFloat8_fnuz
        "computeType": compute,
        "f32XdlMathOp": "XFloat32" if solution.a == "xf32" else "Float",
        "highPrecisionAccumulate": ELEMENTS[solution.a].bits < 32,
        "useBeta": True,
        "useScaleAB": "" if solution.scale == "none" else solution.scale.capitalize(),
        "useBias": int(has_bias),
        "biasDataTypeWhiteList": [names[name] for name in bias_types(solution)],
        "biasSrcWhiteList": [BIAS_SOURCE_D] if has_bias else [],
        "activationType": "Hipblaslt_all" if has_activation else "None",
        "activationArgLength": 2 if has_activation else 0,
        "activationComputeDataType": compute,
    }


def type_checks(solution: Solution, profile: Profile) -> list[Node]:
    """Layout and types are the kernel's, and no feature is requested that none of our kernels has."""
    problem = problem_type(solution, profile)
    types = [problem[key] for key in ("aType", "bType", "cType", "dType", "computeInputType")]
    lacking = ("GroupedGemm", "UseGradient", "UseE", "AmaxDCheck", "UseScaleCD")
    return [
        check("TypesEqual", types),
        check("OperationIdentifierEqual", problem["operationIdentifier"]),
        check("HighPrecisionAccumulate", problem["highPrecisionAccumulate"]),
        check("F32XdlMathOp", problem["f32XdlMathOp"]),
        check("StridedBatched", True),
        check("Sparse", 0),
        check("UseScaleAlphaVec", 0),
        *(check(feature, False) for feature in (*lacking, "SwizzleTensorA", "SwizzleTensorB")),
    ]


def epilogue_checks(solution: Solution, profile: Profile) -> list[Node]:
    """Each part of the epilogue is either not requested or exactly the kernel's own."""
    problem = problem_type(solution, profile)
    return [
        check("UseScaleAB", problem["useScaleAB"]),
        check("UseBias", problem["useBias"]),
        check("BiasDataTypeWhiteList", problem["biasDataTypeWhiteList"]),
        check("BiasSrcWhiteList", problem["biasSrcWhiteList"]),
        check("Activation", problem["activationType"]),
        check("ActivationComputeType", problem["activationComputeDataType"]),
        check("ActivationEnumWhiteList", sorted(map(str.capitalize, ("none", *activations(solution))))),
    ]


def limit_checks(info: KernelInfo) -> list[Node]:
    """The kernel's limits. The host's own are wider, so its checks get factors that make up for it."""
    limits = info.limits
    tile_m, tile_n, _ = info.solution.tile
    offset_factor = _HOST_OFFSET_LIMIT // OFFSET_LIMIT
    grid_factor = _HOST_WORKGROUP_LIMIT * info.resources.threads // WORK_ITEM_LIMIT + 1
    spans = {"DUorMT0": limits.span_a * offset_factor, "DUorMT1": limits.span_b * offset_factor}
    return [
        check("BoundSizeMultiple", limits.k_multiple, index=-1),
        *(check("SizeLessThan", SIZE_LIMIT, index=axis) for axis in SIZE_AXES),
        check("WorkgroupNumberCheck", [tile_m, tile_n, grid_factor], index=0),
        check("BufferLoadOffsetLimitCheck", spans | {"ShiftPtrElemA": 0, "ShiftPtrElemB": 0}),
        check("BufferLoadOffsetLimitCheck_Beta", limits.span_d * offset_factor),
        check("BufferStoreOffsetLimitCheck", limits.span_d * offset_factor),
    ]
