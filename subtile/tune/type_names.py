"""Element types as specs, PyTorch, hipBLASLt, rocBLAS and people spell them."""

from subtile.target import ELEMENTS, TARGETS
from subtile.tune.tables import Unserved

NATIVE_FP8, NATIVE_BF8 = "native fp8", "native bf8"  # FNUZ or OCP, whichever the target has
_FORMS = {NATIVE_FP8: ("fp8", "fp8_fnuz"), NATIVE_BF8: ("bf8", "bf8_fnuz")}
_SPELLINGS = {
    "f32": "float float32 fp32 s",
    "f16": "half float16 fp16 h",
    "f64": "double float64 fp64 d",
    "bf16": "bfloat16",
    "xf32": "tf32 x",
    "i8": "int8",
    "i32": "int32 i",
    "u4": "int4 uint4",
    "mxfp4": "float4_e2m1fn_x2",
    "fp8": "float8_e4m3fn",
    "bf8": "float8_e5m2",
    "fp8_fnuz": "float8_e4m3fnuz f8_fnuz",
    "bf8_fnuz": "float8_e5m2fnuz",
    NATIVE_FP8: "fp8 f8",
    NATIVE_BF8: "bf8",
}
_NAMES = {name: name for name in ELEMENTS}
_NAMES |= {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings.split()}


def element_named(text: str) -> str:
    if not (name := _NAMES.get(text.lower().removeprefix("torch.").removesuffix("_r"))):
        raise Unserved(f"we have no type {text[:40]!a}")
    return name


def element_on(target: str, name: str) -> str:
    """Resolve a native 8-bit type. Any other name stays."""
    forms = _FORMS.get(name, (name,))
    return next((each for each in forms if each in TARGETS[target].elements), forms[0])


def usual_result(element: str) -> str:
    """Give the type of D for a layer with such inputs."""
    return {"f16": "f16", "f32": "f32", "xf32": "f32", "f64": "f64"}.get(element, "bf16")


def layer_inputs(element: str, plain: str) -> dict[str, str | bool]:
    """Give a layer's keys for `--type`. Both inputs have it, unless it is only for weights."""
    if element in ("u4", "u8", "nvfp4"):
        return {"a": element, "b": plain}
    if element.startswith("mx"):
        return {"a": element, "b": element, "plain_scales": element == "mxfp4"}
    return {"a": element, "b": element, "scale": "vector" if "8" in element else "none"}
