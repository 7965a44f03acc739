"""PyTorch's TunableOp files, tuned or untuned. Their sizes are column-major: PyTorch has swapped already."""

import re

from subtile.tune.tables import Record, Schema, Unserved, cells
from subtile.tune.type_names import element_named, usual_result
from subtile.tune.workload.calls import GemmCall, stated

_SCHEMA = Schema("operator", "types layout m n k batch lda ldb ldc rowwise bias validator value", "", {})
_OPERATOR = re.compile(r"(gemm|gemmandbias|gemmstridedbatched|scaledgemm)tunableop_(.+)_[nt]{2}")
_PARAMETERS = re.compile(
    r"(?P<layout>[nt]{2})_(?P<m>\d+)_(?P<n>\d+)_(?P<k>\d+)(?:_b_(?P<batch>\d+))?"
    r"(?:_ld_(?P<lda>\d+)_(?P<ldb>\d+)_(?P<ldc>\d+))?(?:_rw_(?P<rowwise>[01]))?(?:_bias_(?P<bias>\w+))?"
)
_TYPE = re.compile(r"float8_[a-z0-9]+|float4_[a-z0-9]+_x2|[^_]+")


def logged(line: str) -> Record | None:
    """Read a row: a GEMM, or a `validator` with its `value`."""
    line = line.lower()
    if "tunableop_" not in line and "validator" not in line:
        return None
    first, second, third, *_ = [*filter(None, cells(line)), "", ""]
    if first == "validator" and second:
        return Record(_SCHEMA, [("validator", second), ("value", third)])
    if not (operator := _OPERATOR.fullmatch(first)):
        return None
    parameters = found.groupdict("") if (found := _PARAMETERS.fullmatch(second)) else {}
    return Record(_SCHEMA, [("operator", operator[1]), ("types", operator[2]), *parameters.items()])


def calls(row: Record, target: str | None) -> list[GemmCall]:
    if "layout" not in row:
        raise Unserved("its parameters are not in a form that we know")
    m, n, k = map(row.count, "mnk")
    a, b, c = (row.count(key, 0, least=0) for key in ("lda", "ldb", "ldc"))
    keys = stated(layout=row["layout"].upper(), **_keys(row))
    return [GemmCall((m, n, k), keys, row.count("batch", 1), (a, b, c) if a else None, target)]


def _keys(row: Record) -> dict[str, str]:
    types, operator = list(map(element_named, _TYPE.findall(row["types"]))), row["operator"]
    if len(types) != (3 if operator == "scaledgemm" else 1):
        raise Unserved("its operator does not name its types")
    if operator != "scaledgemm":
        d = usual_result(types[0])
        return {"a": types[0], "b": types[0], "d": d, "bias": d if operator == "gemmandbias" else "none"}
    bias = "none" if row.get("bias", "none") == "none" else element_named(row["bias"])
    scale = "vector" if row.is_set("rowwise") else "scalar"
    return dict(zip("abd", types, strict=True)) | {"bias": bias, "scale": scale}
