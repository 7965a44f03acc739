"""A problem type's transposes."""

from subtile.base.errors import SubtileError
from subtile.importer.logic import TensileProblem

# A tensor lists its indices from the contiguous one on. 0 is M and 1 is N; the last is K, and with four
# indices 2 is the batch.
_TRANSPOSE_BY_INDICES = {
    "A": {(0, 3, 2): False, (3, 0, 2): True, (0, 2): False, (2, 0): True},
    "B": {(3, 1, 2): False, (1, 3, 2): True, (2, 1): False, (1, 2): True},
}
_TENSILE_DEFAULTS = {"A": False, "B": True}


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
