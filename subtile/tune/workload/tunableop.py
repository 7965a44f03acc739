"""PyTorch's TunableOp files, tuned or untuned. Their sizes are column-major: PyTorch has swapped already."""

import re

from subtile.base.target_ids import processor_of
from subtile.tune.workload.calls import TORCH_TYPES, Call, Row, Unserved, cells, count, stated, torch_type

_OPERATOR = re.compile(r"(gemm|gemmandbias|gemmstridedbatched|scaledgemm)tunableop_(.+)_[nt]{2}")
_PARAMETERS = re.compile(
    r"(?P<layout>[nt]{2})_(?P<M>\d+)_(?P<N>\d+)_(?P<K>\d+)(?:_b_(?P<batch>\d+))?"
    r"(?:_ld_(?P<lda>\d+)_(?P<ldb>\d+)_(?P<ldc>\d+))?(?:_rw_(?P<rowwise>[01]))?(?:_bias_(?P<bias>\w+))?"
)
_TYPE = re.compile(r"float8_[a-z0-9]+|float4_[a-z0-9]+_x2|[^_]+")


class TunableOp:
    name = "TunableOp's table"

    def __init__(self) -> None:
        self._target: str | None = None

    def read(self, line: str) -> Row | None:
        lower = line.lower()
        if "tunableop_" not in lower and "validator" not in lower:
            return None
        first, second, third, *_ = [*cells(lower), "", ""]
        if first == "validator" and second:
            self._target = processor_of(third) if second == "gcn_arch_name" else self._target
            return Row(None)
        if not (operator := _OPERATOR.fullmatch(first)):
            return None
        if not (given := _PARAMETERS.fullmatch(second)):
            raise Unserved("its parameters are not in a form that we know")
        m, n, k = (count(given[key], key) for key in "MNK")
        a, b, c = (count(given[key] or 0, key, least=0) for key in ("lda", "ldb", "ldc"))
        keys = stated(layout=given["layout"].upper(), **_keys(operator[1], operator[2], given))
        return Row(
            Call((m, n, k), keys, count(given["batch"] or 1, "batch"), (a, b, c) if a else None, self._target)
        )


def _keys(operator: str, type_names: str, given: re.Match[str]) -> dict[str, str]:
    types = list(map(torch_type, _TYPE.findall(type_names)))
    if len(types) != (3 if operator == "scaledgemm" else 1):
        raise Unserved("its operator does not name its types")
    if operator != "scaledgemm":
        d = TORCH_TYPES["float"] if types == ["xf32"] else types[0]
        return {"a": types[0], "b": types[0], "d": d, "bias": d if operator == "gemmandbias" else "none"}
    bias = "none" if given["bias"] in (None, "none") else torch_type(given["bias"])
    scale = "vector" if given["rowwise"] == "1" else "scalar"
    return dict(zip("abd", types, strict=True)) | {"bias": bias, "scale": scale}
