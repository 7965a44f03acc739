"""A logic file's problem type as the `defaults` of a spec.

The tables of `subtile.target` and the geometry's rules decide what can be built, so a new target or pair of
input types needs no change here.
"""

from typing import Any, NamedTuple

from subtile.base.errors import SubtileError
from subtile.contract.solution import Solution
from subtile.geometry import Infeasible, plan
from subtile.importer.dialects import GemmTypes, read_types
from subtile.importer.features import Feature, unknown_keys, wanted_features
from subtile.importer.logic import LogicFile, TensileProblem
from subtile.target import ELEMENTS, MX_BLOCK, OUTPUT_ELEMENTS, TARGETS
from subtile.target.elements import NV

_E8M0, _E4M3 = (22, "E8"), (15, "F8")  # as TensileLite's code, and by name
_COMPUTE_TYPES = {"i32": "i32", "i8": "i32", "f64": "f64"}  # of our kernels, by D's type; any other has f32
_STAND_INS = {"xf32": "f32"}  # for a type that the GPU lacks and Tensile emulates: as wide, and more precise
_XF32_PRODUCT = ("f32", "f32"), ("xf32", "xf32")  # stored, and multiplied
# Small, so that no feature is dropped for want of registers. Types differ in their least depth.
_TRIAL_TILES = [(32, 32, depth) for depth in (16, 32, 64, 128, 256)]
# A tensor lists its indices from the contiguous one on. 0 is M and 1 is N; the last is K, and with four
# indices 2 is the batch.
_TRANSPOSE_BY_INDICES = {
    "A": {(0, 3, 2): False, (3, 0, 2): True, (0, 2): False, (2, 0): True},
    "B": {(3, 1, 2): False, (1, 3, 2): True, (2, 1): False, (1, 2): True},
}
_TENSILE_DEFAULTS = {"A": False, "B": True}


class Inexpressible(SubtileError):
    """The file is sound, but no spec computes its problem."""

    def __init__(self, reasons: list[str], solutions: int) -> None:
        super().__init__(f"cannot be expressed: {'; '.join(reasons)}")
        self.reasons = reasons
        self.solutions = solutions


class SpecDefaults(NamedTuple):
    base: Solution  # a small solution with these types and this layout, and no feature
    features: dict[str, Any]  # their spec keys
    notes: list[str]


class _Lacking(Exception):
    pass


def read_defaults(logic: LogicFile) -> SpecDefaults:
    keys, types = logic.problem_type, read_types(logic)
    features = wanted_features(keys, types)
    try:
        defaults = _without_features(logic, types)
    except _Lacking as lack:
        others = [feature.name for feature in features if not feature.optional and feature.spec_keys is None]
        raise Inexpressible([str(lack), *others], len(logic.solutions)) from None
    reasons = [reason for feature in features if (reason := _add(feature, defaults))]
    if reasons:
        raise Inexpressible(reasons, len(logic.solutions))
    for key in unknown_keys(keys):
        defaults.notes.append(
            f"ignored the unknown problem key {key!r}: check that it leaves the result alone"
        )
    return defaults


def _without_features(logic: LogicFile, types: GemmTypes) -> SpecDefaults:
    keys, layout = logic.problem_type, read_layout(logic.problem_type)
    if logic.target not in TARGETS:
        raise _Lacking(f"the target {logic.target!r}, which is not one of {', '.join(TARGETS)}")
    if layout is None:
        raise _Lacking(f"the operation {keys.operation_type!r}, which is no matrix product (OperationType)")
    wanted = _input_types(keys, types)
    available = TARGETS[logic.target].elements
    a, b = (name if name in available else _STAND_INS.get(name, name) for name in wanted)
    notes = [
        f"{logic.target} has no {name}, which Tensile emulates: imported as {stand_in}, which is more precise"
        for name, stand_in in dict(zip(wanted, (a, b), strict=True)).items()
        if name != stand_in
    ]
    if a == "u4":
        notes.append("subtile's u4 has its own order of weights and scales, so hipBLASLt cannot launch these")
    _check_output(types)
    faults = []
    for tile in _TRIAL_TILES:
        base = Solution.of(logic.target, a, b, types.d, layout, tile, (1, 1))
        if (fault := _fault(base)) is None:
            return SpecDefaults(base, {}, notes)
        faults.append(fault.rule)
    raise _Lacking(_conversion(types) if _converts(types) else faults[-1])


def _check_output(types: GemmTypes) -> None:
    if types.d not in OUTPUT_ELEMENTS:
        raise _Lacking(f"{types.d} output (DestDataType)")
    if types.compute != _COMPUTE_TYPES.get(types.d, "f32"):
        raise _Lacking(f"{types.compute} alpha and beta with {types.d} output (ComputeDataType)")


def _input_types(keys: TensileProblem, types: GemmTypes) -> tuple[str, str]:
    names = types.stored if _converts(types) else types.multiplied
    a = _with_block_scale(names[0], keys.block_a, keys.block_scale_a)
    b = _with_block_scale(names[1], keys.block_b, keys.block_scale_b)
    # The only conversion that a spec's two types can stand for is of the narrower to the wider.
    wider = max((a, b), key=lambda name: ELEMENTS[name].bits)
    if _converts(types) and types.multiplied != (wider, wider):
        raise _Lacking(_conversion(types))
    return a, b


def _converts(types: GemmTypes) -> bool:
    return types.stored != types.multiplied and (types.stored, types.multiplied) != _XF32_PRODUCT


def _conversion(types: GemmTypes) -> str:
    stored, multiplied = " x ".join(types.stored), " x ".join(types.multiplied)
    return f"{stored} inputs that the kernel converts to {multiplied} (DataTypeA, DataTypeB)"


def _with_block_scale(name: str, block: int, scale: int | str) -> str:
    if name == "fp4" and block == NV.block and scale in _E4M3:
        return "nvfp4"
    if block and (block != MX_BLOCK or scale not in _E8M0):
        raise _Lacking("block scales other than MX's and NVFP4's (MXBlockA, MXBlockB, DataTypeMXSA)")
    name = f"mx{name}" if block else name
    if name not in ELEMENTS or name == "i32":
        raise _Lacking(f"{name} inputs (DataType)")
    return name


def _add(feature: Feature, defaults: SpecDefaults) -> str | None:
    """Put the feature's keys in `defaults`, or a note if it can be dropped. Else say why it cannot."""
    if feature.spec_keys is None:
        lack = feature.name
    elif fault := _fault(defaults.base.with_keys(**{**defaults.features, **feature.spec_keys})):
        lack = f"{feature.name}: {fault.rule}"
    else:
        defaults.features.update(feature.spec_keys)
        return None
    if not feature.optional:
        return lack
    defaults.notes.append(f"dropped {lack}")
    return None


def _fault(solution: Solution) -> Infeasible | None:
    try:
        plan(solution)
    except Infeasible as why:
        return why
    return None


def read_layout(keys: TensileProblem) -> str | None:
    """Read the layout: `TN` and the like, or None for an operation that is no matrix product."""
    operation = keys.operation_type.lower()
    sides = (
        ("A", keys.transpose_a, keys.index_assignments_a),
        ("B", keys.transpose_b, keys.index_assignments_b),
    )
    if operation == "gemm":
        transposes = [_gemm_transpose(*side) for side in sides]
    elif operation == "tensorcontraction" and _has_gemm_indices(keys):
        transposes = [_TRANSPOSE_BY_INDICES[tensor][indices or ()] for tensor, _, indices in sides]
    else:
        return None
    return "".join("NT"[transposed] for transposed in transposes)


def _gemm_transpose(tensor: str, transposed: bool | None, indices: tuple[int, ...] | None) -> bool:
    """Tensile derives a GEMM's indices from its transposes, and overwrites those in the file."""
    if transposed is not None:
        return transposed
    default = _TENSILE_DEFAULTS[tensor]
    if indices is not None and _TRANSPOSE_BY_INDICES[tensor].get(indices) != default:
        raise SubtileError(
            f"cannot tell the layout: Transpose{tensor} is missing, "
            f"and its default, {str(default).lower()}, contradicts IndexAssignments{tensor}"
        )
    return default


def _has_gemm_indices(keys: TensileProblem) -> bool:
    a, b = keys.index_assignments_a or (), keys.index_assignments_b or ()
    indices_of_c = (keys.model_extra or {}).get("NumIndicesC", 2)
    is_listed = a in _TRANSPOSE_BY_INDICES["A"] and b in _TRANSPOSE_BY_INDICES["B"]
    return is_listed and len(a) == len(b) == indices_of_c
