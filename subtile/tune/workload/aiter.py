"""AITER's tables, tuned or untuned. They are row-major: M is the tokens, and N the weight's rows."""

import re

from subtile.base.target_ids import processor_of
from subtile.tune.tables import Record, Schema, Unserved
from subtile.tune.type_names import NATIVE_FP8, element_named, usual_result
from subtile.tune.workload.calls import GemmCall, Keys, routed, stated

_GPU = {"gfx": "target arch gpu", "cu_num": "cu_count cus compute_units"}
_RESULTS = "us tflops bw libtype kernelId solidx splitK errRatio microseconds time_us"
GEMMS = Schema(
    "m n k",
    "batch gfx cu_num dtype outdtype q_dtype_w bias scaleAB kernelName call_count",
    f"{_RESULTS} bpreshuffle",
    _GPU | {"batch": "b batch_count", "dtype": "type data_type precision", "call_count": "calls count"},
)
EXPERTS = Schema(
    "token model_dim inter_dim expert topk",
    "gfx cu_num dtype q_dtype_a q_dtype_w q_type use_g1u1",
    f"""{_RESULTS} act_type doweight_stage1 gate_mode block_m ksplit us1 us2 err1 err2 kernelName1 kernelName2
    run_1stage xbf16 flat _tag""",
    _GPU,
)

_BITS = re.compile(r"(?<![a-z0-9])a(\d+)w(\d+)")  # of the activations and the weights
_MX_TYPES = {"4": "mxfp4", "6": "mxfp6"}
_EXPERT_SCALES = {
    **dict.fromkeys(("no", "per_1x32"), "none"),  # groups of 32 come with the type
    **dict.fromkeys(("per_tensor", "per_token"), "vector"),
    **dict.fromkeys(("per_1x128", "per_128x128"), "block"),
}


def gemm_calls(row: Record, file_name: str, element: str | None) -> list[GemmCall]:
    """Read a row. Most tables have their types only in the file's name, which `element` overrides."""
    tokens, outputs, k = map(row.count, "mnk")
    element, scale = _inputs(row, file_name.lower(), element)
    d = element_named(row["outdtype"]) if "outdtype" in row else element and usual_result(element)
    bias = (d or "any") if row.is_set("bias") else "none"
    keys = stated(a=element, b=element, d=d, layout="TN", bias=bias, scale=scale)
    return [_call(row, (outputs, tokens, k), keys, row.count("batch", 1))]


def expert_calls(row: Record) -> list[GemmCall]:
    """Read a row as two grouped GEMMs, with a column for each choice of each token."""
    tokens, hidden, inner, experts, choices = map(row.count, EXPERTS.required)
    d = element_named(row.get("dtype", "bf16"))
    a, b = (element_named(row.get(name, d)) for name in ("q_dtype_w", "q_dtype_a"))
    kind = row.get("q_type", "no").removeprefix("quanttype.")
    if kind not in _EXPERT_SCALES:
        raise Unserved(f"we have no scales of the kind {kind[:40]!a}")
    if kind == "per_1x32":
        a, b = ("mxfp8" if name in ("fp8", NATIVE_FP8) else name for name in (a, b))
    keys = stated(a=a, b=b, d=d, layout="TN", plain_scales="mx" in b, **routed(_EXPERT_SCALES[kind]))
    up = inner * (2 if "use_g1u1" not in row or row.is_set("use_g1u1") else 1)
    return [_call(row, (m, tokens * choices, k), keys, experts) for m, k in ((up, hidden), (hidden, inner))]


def _call(row: Record, size: tuple[int, int, int], keys: Keys, batch: int) -> GemmCall:
    target = processor_of(row["gfx"]) if "gfx" in row else None
    return GemmCall(size, keys, batch, None, target, row.count("cu_num", 0) or None)


def _inputs(row: Record, file_name: str, chosen: str | None) -> tuple[str | None, str | None]:
    """Find the inputs' type, and their kind of scale."""
    if "dtype" in row:
        return element_named(row["dtype"]), "scalar" if row.is_set("scaleAB") else "none"
    hints = f"{file_name} {row.get('kernelName', '')}"
    bits = _BITS.search(hints)
    if bits and (bits[1] != bits[2] or bits[1] not in ("4", "6", "8") or re.search("mxscale|group32", hints)):
        raise Unserved(f"we do not know the scales of this kind of {bits[0]}")
    if "q_dtype_w" in row:
        element = element_named(row["q_dtype_w"])
    elif chosen:
        element = chosen
    elif bits and bits[1] == "8":
        is_float = re.search("blockscale|preshuffle", hints)
        element = "mxfp8" if "mxfp8" in hints else NATIVE_FP8 if is_float else "i8"
    elif bits:
        element = _MX_TYPES[bits[1]]
    elif "bf16" in file_name:
        element = "bf16"
    else:
        return None, None
    if element.startswith("mx") or "8" not in element:
        return element, "none"
    return element, "block" if "blockscale" in hints else "vector"
