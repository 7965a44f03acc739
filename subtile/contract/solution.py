"""A solution: the parameters of one kernel on one target, exactly as a spec gave them.

Nothing derived lives here. `None` means "derive it", which `subtile.geometry` does.
"""

import hashlib
from collections.abc import Mapping
from typing import Literal, NamedTuple

Shape = tuple[int, int, int]

LAYOUTS = ("TN", "NN", "NT", "TT")
DIRECT = "direct"  # as a global-read tag: straight to the registers that are multiplied, and not to LDS
GLOBAL_READ_TAGS = ("1x1", "1x2", "2x2", "TLU1", DIRECT)
LOCAL_READ_TAGS = ("1x1", "1x2", "TLU1")
BIAS_TYPES = ("f32", "bf16", "f16")
ACTIVATIONS = ("relu", "gelu", "silu", "sigmoid", "clamp")
INTEGER_ACTIVATIONS = ("relu", "clamp")
SCALES = ("scalar", "vector")  # that the epilogue applies
BLOCK = "block"  # as the value of `scale`: the loops apply one for each 128 of K
GROUPINGS = ("experts", "problems")
ANY = "any"  # as the value of a key: the kernel reads it from its arguments
FRAGMENT_POINTS = ("prologue", "loop", "epilogue", "operation")

# How each optional key shows in a name, in order. A new key adds a row; a row never changes.
_NAME_PARTS = {
    "mfma": "mi",
    "read_a": "gra",
    "read_b": "grb",
    "local_read_a": "lra",
    "local_read_b": "lrb",
    "subtile_count_a": "sca",
    "subtile_count_b": "scb",
    "subtile_stride_a": "ssa",
    "subtile_stride_b": "ssb",
    "lds_buffers": "buf",
    "source_swap": "swap",
    "tiled_b": "tiledb",
    "split_k": "sk",
    "bias": "bias",
    "activation": "",
    "scale": "scale",
    "fragments": "frag",
    "bias_axis": "along",
    "scale_cd": "scalecd",
    "alpha_vector": "alphavec",
    "aux": "aux",
    "gradient": "grad",
    "bias_gradient": "bgrad",
    "amax": "amax",
    "gate": "gate",
    "residual": "res",
    "plain_scales": "plainscales",
    "large_groups": "largegroups",
    "stream_k": "streamk",
    "grouped": "",
    "waves_k": "wk",
    "tiled_a": "tileda",
    "column_scale": "colscale",
}


class Solution(NamedTuple):
    target: str
    a: str
    b: str
    d: str
    layout: str
    tile: Shape
    waves: tuple[int, int]
    mfma: Shape | Literal["none"] | None = None
    read_a: str | None = None
    read_b: str | None = None
    local_read_a: str | None = None
    local_read_b: str | None = None
    subtile_count_a: int | None = None
    subtile_count_b: int | None = None
    subtile_stride_a: int | None = None
    subtile_stride_b: int | None = None
    lds_buffers: int | None = None
    source_swap: bool = False
    tiled_b: bool = False
    split_k: int = 1
    bias: str = "none"
    activation: str = "none"
    scale: str = "none"
    fragments: tuple[tuple[str, str], ...] = ()  # sorted (point, "path/in/project.py:function")
    bias_axis: str = "m"
    scale_cd: bool = False
    alpha_vector: bool = False
    aux: str = "none"
    gradient: bool = False
    bias_gradient: str = "none"
    amax: bool = False
    gate: bool = False
    residual: bool = False
    stream_k: bool = False
    grouped: str = "none"
    waves_k: int = 1
    tiled_a: bool = False
    column_scale: bool = False
    # (name, extent, type) of each argument that the `operation` fragment declares. No spec gives this.
    own_arguments: tuple[tuple[str, str, str], ...] = ()
    plain_scales: bool = False
    large_groups: bool = False

    def declaring(self, arguments: Mapping[str, tuple[tuple[str, str, str], ...]]) -> "Solution":
        """With the arguments of its operation, out of those of several."""
        own = arguments and arguments.get(dict(self.fragments).get("operation", ""))
        return self._replace(own_arguments=own) if own else self

    @property
    def wave_group(self) -> Shape:
        """The workgroup's waves along M, N and K."""
        return *self.waves, self.waves_k

    @property
    def name(self) -> str:
        """The kernel's symbol. It leaves out the target, so one name serves a whole fat library."""
        inputs = self.a if self.a == self.b else f"{self.a}x{self.b}"
        parts = ["gemm", inputs, self.d, self.layout, spell(self.tile), f"w{spell(self.waves)}"]
        for key, prefix, position, default in _OPTIONAL:
            value = self[position]
            if value == default:
                continue
            if key == "fragments":
                value = hashlib.sha256(repr(value).encode()).hexdigest()[:12]
            parts.append(prefix if value is True else prefix + spell(value))
        return "_".join(parts)


_OPTIONAL = [
    (key, prefix, Solution._fields.index(key), Solution._field_defaults[key])
    for key, prefix in _NAME_PARTS.items()
]


def spell(value: object) -> str:
    """A value as specs write it: (128, 128, 64) is `128x128x64`."""
    return "x".join(map(str, value)) if isinstance(value, tuple) else str(value)
