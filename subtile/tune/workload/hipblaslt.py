"""hipBLASLt's three ways to write a call down. They share their keys, and their sizes are column-major."""

import re
from functools import lru_cache

from subtile.base.target_ids import processor_of
from subtile.tune.workload.calls import (
    NATIVE_BF8,
    NATIVE_FP8,
    Call,
    Row,
    Unserved,
    cells,
    count,
    is_set,
    stated,
)

_TYPES = {
    **{name: name for name in ("f16", "bf16", "f32", "f64", "i8", "i32")},
    **{"h": "f16", "s": "f32", "d": "f64", "i": "i32"},
    **{"f8": NATIVE_FP8, "bf8": NATIVE_BF8, "f8_fnuz": "fp8_fnuz", "bf8_fnuz": "bf8_fnuz"},
}
_MX_TYPES = {"f8": "mxfp8", "bf8": "mxbf8", "f6": "mxfp6", "bf6": "mxbf6", "f4": "mxfp4"}
_MX = "mx"
_SCALES = {
    **dict.fromkeys(("0", "false"), "none"),
    **dict.fromkeys(("1", "s", "true"), "scalar"),
    **dict.fromkeys(("2", "v"), "vector"),
    "3": _MX,
}
_EXACT_COMPUTE_TYPES = ("f32", "s", "f64", "i32")
_REFUSED = {
    "grouped_gemm": "it is a grouped GEMM",
    "swizzlea": "its A is in hipBLASLt's swizzled order",
    "swizzleb": "its B is in hipBLASLt's swizzled order",
    "compute_input_typea": "it converts its inputs",
    "compute_input_typeb": "it converts its inputs",
}
_ALIASES = {"sizem": "m", "sizen": "n", "sizek": "k", "r": "precision"}
_ALIASES |= {"swizzle_a": "swizzlea", "swizzle_b": "swizzleb"}
_OPTION = re.compile(r"(?<!\S)--?([a-z]\w*)(?:(?:=|\s+)(?!--?[a-z])([^\s#|>;]+))?")
_PAIR = re.compile(r"""(\w+)["']?\s*:\s*["']?([^,}"'\s]*)""")
_MATMUL = re.compile(r"""function["']?\s*:\s*["']?matmul""")


class BenchCommands:
    """`HIPBLASLT_LOG_MASK=32`: a line for each call."""

    name = "hipblaslt-bench commands"

    def read(self, line: str) -> Row | None:
        start = line.find("hipblaslt-bench")
        return None if start < 0 else _command(line[start:].lower())


class Profile:
    """`HIPBLASLT_LOG_MASK=64` or `128`: a line of YAML for each distinct problem."""

    name = "hipBLASLt's profile"

    def read(self, line: str) -> Row | None:
        if "matmul" not in line or not _MATMUL.search(line):
            return None
        if "}" not in line:
            raise Unserved("its line is cut short")
        given = dict(_PAIR.findall(line.lower()))
        calls = given.get("call_count", "")
        return Row(_call(given), int(calls) if calls.isdecimal() and len(calls) < 19 else 0)


class Results:
    """`HIPBLASLT_TUNING_FILE`, or what `hipblaslt-bench` prints: a header before the values."""

    name = "hipBLASLt's results"

    def __init__(self) -> None:
        self._header: list[str] = []

    def read(self, line: str) -> Row | None:
        lower = line.lower()
        if "transa" in lower:
            header = cells(re.sub(r"^\s*\[\d+\]:", "", lower))
            if {"transa", "m", "n", "k"} <= set(header):
                self._header = header
                return Row(None)
        if not self._header or len(values := cells(lower)) != len(self._header):
            return None
        given = {_ALIASES.get(key, key): value for key, value in zip(self._header, values, strict=True)}
        target = processor_of(given["gcnarchname"]) if given.get("gcnarchname") else None
        units = count(given["cus"], "CUs") if given.get("cus") else None
        return Row(_call(given)._replace(target=target, compute_units=units))


@lru_cache(maxsize=1 << 14)  # a log repeats few lines very often
def _command(text: str) -> Row | None:
    options = [(_ALIASES.get(key, key), value or "true") for key, value in _OPTION.findall(text)]
    given = dict(options)
    if given.keys().isdisjoint("mnk"):
        return None
    if sum(key == "m" for key, _ in options) > 1 and "grouped_gemm" not in given:
        raise Unserved("its line is mixed up with another")
    return Row(_call(given), calls=int("api_method" in given))


def _call(given: dict[str, str]) -> Call:
    for key, reason in _REFUSED.items():
        if _has(given, key):
            raise Unserved(reason)
    m, n, k = (count(given.get(key), key.upper()) for key in "mnk")
    layout = "".join(_transpose(given.get(key, "n")) for key in ("transa", "transb"))
    scales = [_scale(given.get(key) or "0") for key in ("scalea", "scaleb")]
    a, b = (
        _type(given, f"{key}_type", _MX_TYPES if scale == _MX else _TYPES)
        for key, scale in zip("ab", scales, strict=True)
    )
    c = _type(given, "c_type", _TYPES)
    d = _type(given, "d_type", _TYPES) or c
    if c and c != d:
        raise Unserved("its C and D have different types")
    compute = given.get("compute_type", "f32").removeprefix("c_").removesuffix("_r")
    if compute in ("xf32", "x") and a == b == "f32":
        a = b = "xf32"
    elif compute not in _EXACT_COMPUTE_TYPES:
        raise Unserved(f"we have no compute type {compute[:40]!a}")
    keys = stated(
        a=a,
        b=b,
        d=d,
        layout=layout,
        **_epilogue(given, d),
        scale=max(
            (scale for scale in scales if scale != _MX),
            key=["none", "scalar", "vector"].index,
            default="none",
        ),
    )
    return Call((m, n, k), keys, count(given.get("batch_count", 1), "batch"), _leading(given))


def _has(given: dict[str, str], key: str) -> bool:
    """hipBLASLt writes `non-supported type` for a type that is not set."""
    return is_set(given.get(key) or None) and not given[key].startswith("non-supported")


def _epilogue(given: dict[str, str], d: str | None) -> dict[str, str | bool | None]:
    """With `gradient`, the activation is its derivative, and the bias is written as a sum."""
    activation = given.get("activation_type") or "none"
    has_bias, is_backward = _has(given, "bias_vector"), _has(given, "gradient")
    source, has_derivative = given.get("bias_source") or "d", is_backward and activation != "none"
    if is_backward and not (has_bias or has_derivative):
        raise Unserved("it computes a gradient of neither a bias nor an activation")
    if has_bias and source not in (("a", "b", "d") if is_backward else ("d",)):
        raise Unserved("its bias is not along D's rows")

    def own_type(key: str) -> str | None:
        return _type(given, key, _TYPES) if _has(given, key) and given[key] != "default" else d

    return {
        "bias": own_type("bias_type") if has_bias else "none",  # its type is written even without one
        "activation": {"swish": "silu"}.get(activation, activation),
        "aux": own_type("aux_type") if has_derivative or _has(given, "use_e") else "none",
        "gradient": has_derivative,
        "bias_gradient": source if is_backward and has_bias else "none",
        "amax": _has(given, "amaxd"),
        "alpha_vector": _has(given, "scalealpha_vector"),
        "scale_cd": _has(given, "scalec") or _has(given, "scaled"),
    }


def _transpose(letter: str) -> str:
    if letter not in ("n", "t", "c"):
        raise Unserved("its transposes are not N, T or C")
    return "N" if letter == "n" else "T"  # our types are real, so conjugating changes nothing


def _scale(mode: str) -> str:
    if mode not in _SCALES:
        raise Unserved(f"we have no scaling mode {mode[:40]!a}")
    return _SCALES[mode]


def _type(given: dict[str, str], key: str, names: dict[str, str]) -> str | None:
    text = given.get(key) or given.get("precision")
    if text and text.removesuffix("_r") not in names:
        raise Unserved(f"we have no type {text[:40]!a}{' with MX scales' * (names is _MX_TYPES)}")
    return names[text.removesuffix("_r")] if text else None


def _leading(given: dict[str, str]) -> tuple[int, int, int] | None:
    if not {"lda", "ldb", "ldd"} <= given.keys():
        return None
    a, b, c, d = (count(given.get(key, 0), key, least=0) for key in ("lda", "ldb", "ldc", "ldd"))
    return a, b, max(c, d)
