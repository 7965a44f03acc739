"""TensileLite's kernel arguments, version 2: the one layout that kernels read and the runtime packs."""

from functools import cache
from typing import NamedTuple

from subtile.contract.solution import Solution
from subtile.target import ELEMENTS

BIAS_TYPE_CODES = {"f32": 0, "f16": 4, "bf16": 7}


class Argument(NamedTuple):
    name: str
    offset: int
    kind: str  # "pointer", "u32", "f32" or "i32"

    @property
    def size(self) -> int:
        return 8 if self.kind == "pointer" else 4


def arguments(solution: Solution) -> tuple[Argument, ...]:
    """The kernel's arguments in order, packed with no padding. Strides count elements."""
    return _arguments(
        block_scaled=ELEMENTS[solution.a].block_scaled or ELEMENTS[solution.b].block_scaled,
        scalar="i32" if solution.d == "i32" else "f32",
        scale=solution.scale != "none",
        bias=solution.bias != "none",
        activation=solution.activation != "none",
        split=solution.split_k > 1,
    )


@cache
def _arguments(
    *, block_scaled: bool, scalar: str, scale: bool, bias: bool, activation: bool, split: bool
) -> tuple[Argument, ...]:
    tensors = ("d", "c", "a", "mx_a", "b", "mx_b") if block_scaled else ("d", "c", "a", "b")
    header = ("gemm_info", "internal_args", "internal_args1", "workgroups", "m", "n", "batch", "k")
    fields = [(name, "u32") for name in header]
    fields += [(name, "pointer") for name in tensors]
    fields += [(f"{stride}_{name}", "u32") for name in tensors for stride in ("ld", "batch_stride")]
    fields += [("alpha", scalar), ("beta", scalar)]
    if scale:
        fields += [("scale_a", "pointer"), ("scale_b", "pointer")]
    if bias:
        fields += [("bias", "pointer"), ("bias_type", "u32"), ("batch_stride_bias", "u32")]
    if activation:
        fields += [("activation_alpha", "f32"), ("activation_beta", "f32"), ("activation", "u32")]
    if split:
        fields.append(("workspace", "pointer"))
    packed: list[Argument] = []
    for name, kind in fields:
        packed.append(Argument(name, packed[-1].offset + packed[-1].size if packed else 0, kind))
    return tuple(packed)
