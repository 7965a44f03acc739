"""What the template of a kernel that is no GEMM can call. `contract.utilities` declares each."""

from subtile.codegen.utilities.base import RowSumsCode, UtilityCode
from subtile.codegen.utilities.columns import ColumnCode
from subtile.codegen.utilities.quantize import QuantizeCode

__all__ = ["UTILITY_CODE", "UtilityCode"]

UTILITY_CODE: dict[str, type[UtilityCode]] = {
    "row_sums": RowSumsCode,
    **dict.fromkeys(("quantize", "fake_quantize"), QuantizeCode),
    **dict.fromkeys(("weighted_sum", "sort_tokens", "pack_int4"), ColumnCode),
}
