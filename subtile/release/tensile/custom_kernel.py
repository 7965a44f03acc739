"""A kernel as hipBLASLt describes a hand-written one from ROCm 10.2 on: by the meaning of each argument."""

from subtile.contract import signature
from subtile.contract.kernel import KernelInfo
from subtile.release.tensile.predicates import Node
from subtile.runtime.invariance import is_invariant

_TYPES = {"pointer": "address", "u32": "uint32", "i32": "int32", "f32": "float32", "f64": "float64"}
_MATRICES = {"a": "A", "b": "B", "c": "C", "d": "D", "aux": "E", "mx_a": "ScaleA", "mx_b": "ScaleB"}
# TensileLite's `CustomArgSemantic` for each of our arguments.
_SEMANTICS = {
    **{"gemm_info": "GemmInfo", "internal_args": "InternalArgs", "internal_args1": "InternalArgs1"},
    **{"workgroups": "NumWorkGroups", "m": "SizeFree0", "n": "SizeFree1", "batch": "SizeFree2"},
    **{"k": "SizeSum", "alpha": "Alpha", "beta": "Beta"},
    **{name: f"Address{theirs.replace('Scale', 'MXScale')}" for name, theirs in _MATRICES.items()},
    **{f"ld_{name}": f"Stride{theirs}0" for name, theirs in _MATRICES.items()},
    **{f"batch_stride_{name}": f"Stride{theirs}1" for name, theirs in _MATRICES.items()},
    **{f"scale_{name}": f"AddressScale{name.upper()}" for name in "abcd"},
    **{"alpha_vector": "AddressScaleAlphaVec", "bias": "AddressBias", "bias_type": "BiasType"},
    **{"batch_stride_bias": "StrideBias", "bias_axis": "FactorDim", "activation": "ActivationTypeArg"},
    **{"activation_alpha": "ActivationArg", "activation_beta": "ActivationArg"},
    **{"amax": "AddressAmaxOut", "amax_workspace": "AmaxWS", "synchronizer": "AmaxSync"},
}


def custom_kernel(info: KernelInfo, name: str) -> Node:
    """Describe a kernel that has one workgroup for each tile."""
    arguments = [
        {"type": _TYPES[each.kind], "semantic": _SEMANTICS[each.name]}
        | ({"index": 1} if each.name == "activation_beta" else {})
        for each in signature.arguments(info.solution)
    ]
    return {
        "name": name,
        "args": arguments,
        "macrotile": list(info.solution.tuning.tile),
        "threads": [info.resources.threads, 1, 1],
        "grid": ["TilesXYBatch", "One", "One"],
        "uniformSummationOrder": is_invariant(info.solution),  # of every row, as the host asks by default
    }
