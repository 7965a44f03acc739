"""How a server such as vLLM runs a model's layers: divided among ranks, and with some of them fused."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from subtile.base.rounding import ceil_div, round_up
from subtile.tune.models.layers import Layer
from subtile.tune.tables import Unserved

_VOCABULARY_PADDING = 64  # vLLM's
_FUSED = (
    ("q_proj", "k_proj", "v_proj"),
    ("query", "key", "value"),
    ("q", "k", "v"),
    ("q_a_proj", "kv_a_proj_with_mqa"),
    ("gate_proj", "up_proj"),
    ("w1", "w3"),
    ("wi_0", "wi_1"),
)
# Megatron's rule, by the layers' usual names, for those that transformers' own plan leaves out.
_USUAL_STYLES = {
    "colwise": r"([qkv]|qkv|q_b|kv_b|gate|up|gate_up)_proj|[qkv]|qkv|query|key|value|query_key_value|c_attn"
    r"|c_fc|fc1|wi(_\d)?|w[13]|dense_h_to_4h|intermediate\.dense",
    "rowwise": r"(o|out|c|down)_proj|o|fc2|wo|w2|dense_4h_to_h|(output|\w*attention|self_attn)\.dense",
}


def on_one_rank(model: Any, layer: Layer, ranks: int) -> Layer:
    """Give one rank's share of a layer, or raise `Unserved` if it does not divide."""
    if ranks == 1:
        return layer
    if layer.module is model.get_output_embeddings():
        return layer._replace(outputs=ceil_div(round_up(layer.outputs, _VOCABULARY_PADDING), ranks))
    style = _style(model, layer.name)
    if style not in _USUAL_STYLES:
        return layer
    owner, _, leaf = layer.name.rpartition(".")
    whole = layer.outputs if style == "colwise" else layer.inputs
    head = getattr(model.get_submodule(owner), "head_dim", None) or 1
    heads = whole // head if whole % head == 0 else whole
    if leaf in ("k_proj", "v_proj") and heads < whole and ranks % heads == 0:
        share = head  # with more ranks than key heads, each has a copy of one
    elif heads % ranks:
        what = f"{heads} heads do" if heads < whole else f"width of {whole} does"
        raise Unserved(f"its {what} not divide among {ranks} ranks")
    else:
        share = whole // ranks
    return layer._replace(outputs=share) if style == "colwise" else layer._replace(inputs=share)


def _style(model: Any, name: str) -> str | None:
    if planned := model.tp_plan.get(re.sub(r"\b\d+\b", "*", name)):
        return next((style for style in _USUAL_STYLES if style in planned), None)
    return next((style for style, names in _USUAL_STYLES.items() if re.search(rf"\.({names})$", name)), None)


def fusible(layers: Iterable[Layer]) -> Iterator[list[Layer]]:
    """Find the sibling layers that read the same input: Q, K and V, or gate and up."""
    siblings: dict[tuple[str, int], dict[str, Layer]] = defaultdict(dict)
    for layer in layers:
        owner, _, leaf = layer.name.rpartition(".")
        siblings[owner, layer.inputs][leaf] = layer
    for own in siblings.values():
        yield from ([own[leaf] for leaf in names] for names in _FUSED if own.keys() >= set(names))
