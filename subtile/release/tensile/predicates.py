"""The predicates that keep a host from giving a kernel a problem that it would get wrong.

The host compares nothing else with a request, and may launch a kernel for any size that they allow.
"""

from collections.abc import Collection, Iterable
from typing import Any

from subtile.contract import signature
from subtile.contract.abi import ROCBLAS
from subtile.contract.kernel import OFFSET_LIMIT, SIZE_LIMIT, WORK_ITEM_LIMIT, KernelInfo, largest_ld
from subtile.contract.keys import ANY
from subtile.contract.launch import most_tiles
from subtile.contract.operations.activation import INTEGER_ACTIVATIONS
from subtile.contract.operations.bias import BIAS_TYPES
from subtile.contract.schedules import StreamK
from subtile.contract.solution import Solution
from subtile.release.tensile.profiles import Profile
from subtile.target import ELEMENTS, INTEGER_OUTPUTS, MX_BLOCK, TARGETS

Node = dict[str, Any]

SIZE_AXES, _BATCH_AXIS = (0, 1, 3), 2  # M, N and K, as size predicates number them
_BIAS_AXES = {"m": 1, ANY: 3}
_BIAS_SOURCES = {"a": 0, "b": 1, "d": 3, "none": 3}  # a bias that is added counts as D's
# Each compares the request with this key of the problem type.
_EPILOGUE_PREDICATES = {
    "UseScaleAB": "useScaleAB",
    "UseScaleCD": "useScaleCD",
    "UseScaleAlphaVec": "useScaleAlphaVec",
    "UseBias": "useBias",
    "BiasDataTypeWhiteList": "biasDataTypeWhiteList",
    "BiasSrcWhiteList": "biasSrcWhiteList",
    "UseE": "useE",
    "UseGradient": "useGradient",
    "AmaxDCheck": "outputAmaxD",
    "Activation": "activationType",
    "ActivationComputeType": "activationComputeDataType",
}
_MX_PREDICATES = {
    **{"MXBlockA": "mxBlockA", "MXBlockB": "mxBlockB"},
    **{"DataTypeMXSA": "mxTypeA", "DataTypeMXSB": "mxTypeB"},
}
_COMPARED_TYPES = (*(f"{x}Type" for x in "abcd"), *(f"computeInputType{x}" for x in ("", "A", "B")))
_SWIZZLED_BY_THE_HOST = 1  # of TensileLite's orders of MX scales
_HOST_OFFSET_LIMIT = 1 << 32
_HOST_WORKGROUP_LIMIT = 1 << 24


def check(kind: str, value: object = None, index: int | None = None) -> Node:
    fields = {"type": kind, "index": index, "value": value}
    return {key: field for key, field in fields.items() if field is not None}


def all_of(predicates: Iterable[Node]) -> Node:
    return check("And", list(predicates))


def any_of(predicates: Iterable[Node]) -> Node:
    return check("Or", list(predicates))


def _known(profile: Profile, predicates: Iterable[Node]) -> list[Node]:
    return [each for each in predicates if profile.knows(each["type"])]


def processor(target: str, compute_units: int | None = None) -> Node:
    gpu = check("Processor", target)
    return check("AMDGPU", all_of([gpu, check("CUCount", compute_units)]) if compute_units else gpu)


def processor_without(target: str, compute_units: Collection[int]) -> Node:
    """Match the target, unless it has one of these numbers of compute units."""
    if not compute_units:
        return processor(target)
    excluded = any_of(check("CUCount", count) for count in compute_units)
    return check("AMDGPU", all_of([check("Processor", target), check("Not", excluded)]))


def compute_type(solution: Solution) -> str:
    """Give the type of alpha and beta."""
    return next(argument.kind for argument in signature.arguments(solution) if argument.name == "alpha")


def bias_types(solution: Solution) -> tuple[str, ...]:
    return {"none": (), ANY: BIAS_TYPES}.get(solution.epilogue.bias, (solution.epilogue.bias,))


def activations(solution: Solution, profile: Profile) -> tuple[str, ...]:
    """List the activations that select the kernel. With a gradient, they stand for their derivatives."""
    if (kind := solution.epilogue.activation) != ANY:
        return () if kind == "none" else (kind,)
    if solution.epilogue.gradient:
        return profile.derivatives
    is_float = solution.problem.d not in INTEGER_OUTPUTS
    return tuple(name for name in profile.activations if is_float or name in INTEGER_ACTIVATIONS)


def operation(solution: Solution) -> str:
    a = "Alik" if solution.problem.layout[0] == "T" else "Ailk"
    b = "Bjlk" if solution.problem.layout[1] == "T" else "Bljk"
    return f"Contraction_l_{a}_{b}_Cijk_Dijk"


def problem_type(solution: Solution, profile: Profile) -> Node:
    """Make the record that decides which arguments the host packs, as `contract.signature` reads them."""
    names, problem, epilogue = profile.type_names, solution.problem, solution.epilogue
    a, b, d, compute = (names[name] for name in (problem.a, problem.b, problem.d, compute_type(solution)))
    has_bias, has_activation = epilogue.bias != "none", epilogue.activation != "none"
    is_grouped = problem.grouped == "problems"
    return {
        "operationIdentifier": operation(solution),
        "transA": problem.layout[0] == "T",
        "transB": problem.layout[1] == "T",
        "aType": a,
        "bType": b,
        "cType": d,
        "dType": d,
        "eType": names.get(epilogue.aux, d),
        **_input_keys(solution, profile),
        "computeType": compute,
        "f32XdlMathOp": "XFloat32" if problem.a == "xf32" else "Float",
        "highPrecisionAccumulate": ELEMENTS[problem.a].bits < 32 and not profile.half_factors,
        # hipBLASLt gives a strided solution arrays of pointers too.
        **({"stridedBatched": not problem.pointer_array} if profile.host.abi is ROCBLAS else {}),
        "useBeta": True,
        **{f"swizzleTensor{x.upper()}": True for x in "ab" if solution.key(f"tiled_{x}")},
        **dict.fromkeys(("groupedGemm", "supportDeviceUserArguments") if is_grouped else (), True),
        "useScaleAB": "" if epilogue.scale == "none" else epilogue.scale.capitalize(),
        "useScaleCD": epilogue.scale_cd,
        "useScaleAlphaVec": int(epilogue.alpha_vector),
        "useBias": _BIAS_AXES[epilogue.bias_axis] * has_bias,
        "biasDataTypeWhiteList": [names[name] for name in bias_types(solution)],
        "biasSrcWhiteList": [_BIAS_SOURCES[epilogue.bias_gradient]] if has_bias else [],
        "useE": epilogue.aux != "none",
        "useGradient": epilogue.gradient or epilogue.bias_gradient != "none",
        "outputAmaxD": epilogue.amax,
        "activationType": "Hipblaslt_all" if has_activation else "None",
        "activationArgLength": 2 if has_activation else 0,
        "activationComputeDataType": compute,
    }


def _input_keys(solution: Solution, profile: Profile) -> Node:
    """Name the types that are multiplied, and any MX scales."""
    a, b = (profile.type_names[name] for name in solution.problem.compute_types)
    is_mx = ELEMENTS[solution.problem.a].is_mx
    if not profile.types_each_input:
        return {"computeInputType": a if a == b else a.removesuffix("_fnuz") + b}  # as in Float8BFloat8_fnuz
    keys: Node = {"computeInputTypeA": a, "computeInputTypeB": b}
    keys |= dict.fromkeys(("mxBlockA", "mxBlockB"), MX_BLOCK * is_mx)
    scales = {"mxTypeA": "E8", "mxTypeB": "E8", "mxScaleFormat": _SWIZZLED_BY_THE_HOST}
    return keys | scales if is_mx else keys


def type_checks(solution: Solution, profile: Profile) -> list[Node]:
    """Require the kernel's layout and types, and no feature that none of our kernels has."""
    problem = problem_type(solution, profile)
    checks = [
        check(
            "TypesEqual", [problem[key] for key in _COMPARED_TYPES if key in problem and profile.knows(key)]
        ),
        *(check(predicate, problem[key]) for predicate, key in _MX_PREDICATES.items() if key in problem),
        check("OperationIdentifierEqual", problem["operationIdentifier"]),
        check("HighPrecisionAccumulate", problem["highPrecisionAccumulate"]),
        check("F32XdlMathOp", problem["f32XdlMathOp"]),
        check("StridedBatched", problem.get("stridedBatched", True)),
        check("Sparse", 0),
        check("GroupedGemm", solution.problem.grouped == "problems"),
        check("SwizzleTensorA", solution.problem.tiled_a),
        check("SwizzleTensorB", solution.problem.tiled_b),
    ]
    if (
        profile.host.abi is ROCBLAS
        and solution.problem.a == "f16" in TARGETS[solution.target].arch.flushed_inputs
    ):
        checks.append(check("Not", check("Fp16AltImpl")))  # which asks that denormals count
    return _known(profile, checks)


def epilogue_checks(solution: Solution, profile: Profile) -> list[Node]:
    """Require that the kernel has each requested part of the epilogue, and can switch off any other."""
    problem = problem_type(solution, profile)
    kinds = (("d" if solution.epilogue.gradient else "") + name for name in activations(solution, profile))
    checks = [check(predicate, problem[key]) for predicate, key in _EPILOGUE_PREDICATES.items()]
    if problem["useE"] and profile.checks_aux_type:
        checks.append(check("DataTypeE", problem["eType"]))
    if solution.epilogue.bias_gradient == "d":
        checks.append(check("BatchSizeEqual", 1, index=0))
    checks.append(check("ActivationEnumWhiteList", sorted(map(str.capitalize, ("none", *kinds)))))
    return _known(profile, checks)


def limit_checks(info: KernelInfo, profile: Profile) -> list[Node]:
    """State the kernel's limits. The host's own are wider, so its checks get factors that make up for it."""
    limits = info.limits
    tile_m, tile_n, tile_k = info.solution.tuning.tile
    offset_factor = _HOST_OFFSET_LIMIT // OFFSET_LIMIT
    grid_factor = _HOST_WORKGROUP_LIMIT * info.resources.threads // WORK_ITEM_LIMIT + 1
    grid_factor *= info.solution.tuning.split_k
    sizes = dict.fromkeys(SIZE_AXES, SIZE_LIMIT)
    # The host counts no more of a span than the matrix has columns, which would let a tall, thin D through.
    sizes[SIZE_AXES[0]] = min(SIZE_LIMIT, largest_ld(limits.span_d, info.solution.problem.d) + 1)
    if info.solution.tuning.stream_k:  # the host may share all tiles
        grid_factor = _HOST_WORKGROUP_LIMIT // StreamK.MOST_SHARED + 1
        sizes[SIZE_AXES[2]] = min(SIZE_LIMIT, StreamK.MOST_ITERATIONS // StreamK.MOST_SHARED * tile_k)
    loads = {"DUorMT0": 1, "DUorMT1": 1}  # so the host adds a shift to the leading dimension itself
    for name in "ab":
        element = info.solution.key(name)
        longest = largest_ld(getattr(limits, f"span_{name}"), element)
        loads[f"ShiftPtrElem{name.upper()}"] = _HOST_OFFSET_LIMIT * 8 // ELEMENTS[element].bits - 1 - longest
        if tiling := info.tiling(name):  # the host checks its leading dimension, and not its padded K
            sizes[SIZE_AXES[2]] = min(sizes[SIZE_AXES[2]], longest - tiling.groups * tiling.run)
    if not profile.knows("WorkgroupNumberCheck"):  # the kernel itself refuses what else overflows the grid
        sizes[_BATCH_AXIS] = most_tiles(info) // 16
    checks = [
        check("BoundSizeMultiple", limits.k_multiple, index=-1),
        *(check("SizeLessThan", limit, index=axis) for axis, limit in sizes.items()),
        check("WorkgroupNumberCheck", [tile_m, tile_n, grid_factor], index=0),
        check("BufferLoadOffsetLimitCheck", loads),
        check("BufferLoadOffsetLimitCheck_Beta", limits.span_d * offset_factor),
        check("BufferStoreOffsetLimitCheck", limits.span_d * offset_factor),
    ]
    return _known(profile, checks)
