"""The calls of hipBLASLt and rocBLAS, which share most of their keys. Their sizes are column-major."""

import re

from subtile.base.target_ids import processor_of
from subtile.tune.tables import Record, Schema, Unserved
from subtile.tune.type_names import element_named, usual_result
from subtile.tune.workload.calls import GemmCall, stated

_REFUSED = {
    "grouped_gemm": "it is a grouped GEMM",
    "swizzleA": "its A is in hipBLASLt's swizzled order",
    "swizzleB": "its B is in hipBLASLt's swizzled order",
    "compute_input_typeA": "it converts its inputs",
    "compute_input_typeB": "it converts its inputs",
}
_READ = f"""
    function transA transB layout batch_count lda ldb ldc ldd precision dtype a_type b_type c_type d_type
    compute_type math_mode scale scaleA scaleB scaleC scaleD scaleAlpha_vector amaxD activation_type
    bias_vector bias_type bias_source gradient use_e aux_type gcnArchName CUs call_count api_method
    {" ".join(_REFUSED)}
"""
_IGNORED = """
    alpha beta alphai betai lde stride_a stride_b stride_c stride_d stride_e any_stride c_equal_d outofplace
    scale_type activation_arg1 activation_arg2 atomics_mode atomics_allowed atomics_not_allowed flags algo
    algo_method solution_index solution_name kernel_name requested_solution splitk wgm workspace device
    iters i cold_iters j rotating rotating_buffer flush use_gpu_timer initialization verify v
    us microseconds time_us tile hipblaslt-Gflops hipblaslt-GB/s rocblas-Gflops CPU-Gflops CPU-us norm_error
    atol rtol print_kernel_info
"""
_ALIASES = {
    **{side: f"size{side}" for side in "mnk"},
    **{f"{name}_type": name for name in "abd"},
    **{f"trans{name}": f"transpose{name}" for name in "AB"},
    "function": "f rocblas_function",
    "precision": "r",
    "dtype": "type data_type",
    "batch_count": "batch",
    "bias_vector": "bias",
    "activation_type": "activation",
    "gcnArchName": "gfx target arch gpu",
    "CUs": "cu_num cu_count compute_units",
    "call_count": "calls count",
}
# A table has BLAS's sizes only if it gives the transposes, in either way.
SCHEMAS = [Schema(f"m n k {name}", _READ, _IGNORED, _ALIASES) for name in ("transA", "layout")]

_COMMAND = re.compile(r"(hipblaslt|rocblas)-bench")
_OPTION = re.compile(r"(?<!\S)--?([a-z]\w*)(?:(?:=|\s+)(?!--?[a-z])([^\s#|>;]+))?")
_PAIR = re.compile(r"""(\w+)["']?\s*:\s*["']?([^,}"'\s]*)""")
_FUNCTION = re.compile(r"""function["']?\s*:\s*["']?(matmul|rocblas_)""")
_GEMM = re.compile(r"matmul|(?:rocblas_)?([hsdcz]?)gemm(_batched|_strided_batched)?(?:_ex)?(?:_64)?")
_MX_TYPES = {"f8": "mxfp8", "bf8": "mxbf8", "f6": "mxfp6", "bf6": "mxbf6", "f4": "mxfp4"}
_SCALES = {  # from the least general
    "none": ("0", "false", "none", "mx"),
    "scalar": ("1", "s", "true", "scalar"),
    "vector": ("2", "v", "vector"),
    "block": ("block", "block128"),
}
_MX_MODE = "3"


def logged(line: str) -> tuple[str, Record] | None:
    """Read a bench command or a line of a profile, and name its format."""
    line = line.lower()
    if command := _COMMAND.search(line):
        options = _OPTION.findall(line[command.end() :].partition(" #")[0])
        record = Record(SCHEMAS[0], ((name, value or "true") for name, value in reversed(options)))
        record.repeated = [name for name in record.repeated if name in ("m", "n", "k")]  # else the last wins
        if record.keys().isdisjoint("mnk"):
            return None
        if "api_method" in record or command[1] == "rocblas":  # a log's line, and not a typed command
            record["call_count"] = "1"
        if command[1] == "rocblas":
            record.setdefault("precision", "f32")
        if _COMMAND.search(line, command.end()):
            record["function"] = "mixed up with another"
        return f"{command[0]} commands", record
    if "function" in line and (function := _FUNCTION.search(line)):
        record = Record(SCHEMAS[0], _PAIR.findall(line[line.find("{") + 1 :]))
        if "}" not in line:
            record["function"] = "cut short"
        return f"{'hipBLASLt' if function[1] == 'matmul' else 'rocBLAS'}'s profile", record
    return None


def calls(given: Record) -> list[GemmCall]:
    for key, reason in _REFUSED.items():
        if _has(given, key):
            raise Unserved(reason)
    pointer_array = _read_function(given)
    m, n, k = map(given.count, "mnk")
    a, b, d = _types(given)
    epilogue = {"scale": _scale(given), **_epilogue(given, d)}
    keys = stated(a=a, b=b, d=d, layout=_layout(given), pointer_array=pointer_array, **epilogue)
    leading = None
    if {"lda", "ldb"} <= given.keys():
        lda, ldb, ldc, ldd = (given.count(f"ld{name}", 0, least=0) for name in "abcd")
        leading = lda, ldb, max(ldc, ldd)
    target = processor_of(given["gcnArchName"]) if "gcnArchName" in given else None
    units = given.count("CUs", 0) or None
    return [GemmCall((m, n, k), keys, given.count("batch_count", 1), leading, target, units)]


def _read_function(given: Record) -> bool:
    """Tell whether a GEMM takes arrays of pointers. rocBLAS's names may start with their type's letter."""
    name = given.get("function", "matmul")
    if not (gemm := _GEMM.fullmatch(name)):
        raise Unserved(f"its line is {name}" if " " in name else f"{name[:40]!a} is no GEMM")
    if gemm[1]:
        given["precision"] = gemm[1]
    return gemm[2] == "_batched"


def _types(given: Record) -> tuple[str | None, str | None, str | None]:
    first = given.get("a_type") or given.get("dtype") or given.get("precision")
    second = given.get("b_type") or given.get("dtype") or given.get("precision") or first
    a, b = (
        text and (_mx_type(text) if given.get(mode) == _MX_MODE else element_named(text))
        for text, mode in ((first, "scaleA"), (second, "scaleB"))
    )
    results = {element_named(given[key]) for key in ("c_type", "d_type") if key in given}
    if len(results) > 1:
        raise Unserved("its C and D have different types")
    if not results and "precision" in given:
        results = {element_named(given["precision"])}
    # Sums are never kept in 16 bits, so our kernel for such a request is more precise than it asks.
    compute = element_named(given.get("compute_type", "f32").removeprefix("c_"))
    if a == b == "f32" and (compute == "xf32" or given.get("math_mode") == "1"):
        a = b = "xf32"
    elif compute not in ("f16", "f32", "f64", "i32"):
        raise Unserved(f"we have no compute type {compute} for such inputs")
    return a, b, min(results, default=b and usual_result(b))


def _mx_type(text: str) -> str:
    if text.removesuffix("_r") not in _MX_TYPES:
        raise Unserved(f"we have no type {text[:40]!a} with MX scales")
    return _MX_TYPES[text.removesuffix("_r")]


def _layout(given: Record) -> str:
    letters = given.get("layout") or given.get("transA", "n") + given.get("transB", "n")
    if not re.fullmatch("[ntc]{2}", letters):
        raise Unserved("its transposes are not N, T or C")
    return letters.upper().replace("C", "T")  # our types are real, so conjugating changes nothing


def _scale(given: Record) -> str:
    modes = {given.get(key, "0") for key in ("scale", "scaleA", "scaleB")} - {_MX_MODE}
    if unknown := modes.difference(*_SCALES.values()):
        raise Unserved(f"we have no scaling mode {min(unknown)[:40]!a}")
    return next((kind for kind in reversed(_SCALES) if modes.intersection(_SCALES[kind])), "none")


def _has(given: Record, key: str) -> bool:
    """hipBLASLt writes `non-supported type` for a type that is not set."""
    return not re.fullmatch("0|false|no|none|default|non-supported.*", given.get(key, "0"))


def _epilogue(given: Record, d: str | None) -> dict[str, str | bool | None]:
    """Read the epilogue. With `gradient`, the activation is its derivative, and the bias is an output."""
    activation = given.get("activation_type", "none")
    has_bias, is_backward = _has(given, "bias_vector"), _has(given, "gradient")
    source, has_derivative = given.get("bias_source", "d"), is_backward and activation != "none"
    if is_backward and not (has_bias or has_derivative):
        raise Unserved("it computes a gradient of neither a bias nor an activation")
    if has_bias and source not in (("a", "b", "d") if is_backward else ("d",)):
        raise Unserved("its bias is not along D's rows")

    def own_type(key: str) -> str | None:
        return element_named(given[key]) if _has(given, key) else d

    return {
        "bias": (own_type("bias_type") or "any") if has_bias else "none",  # a log has its type even without
        "activation": {"swish": "silu"}.get(activation, activation),
        "aux": own_type("aux_type") if has_derivative or _has(given, "use_e") else "none",
        "gradient": has_derivative,
        "bias_gradient": source if is_backward and has_bias else "none",
        "amax": _has(given, "amaxD"),
        "alpha_vector": _has(given, "scaleAlpha_vector"),
        "scale_cd": _has(given, "scaleC") or _has(given, "scaleD"),
    }
