"""A Hugging Face `config.json`: the model's linear layers, as a server such as vLLM runs them.

Q, K and V are one GEMM, and so are a gated MLP's first two. Tensor parallelism divides those along their
outputs, and the layers after them along their inputs. The weight is the kernel's A, and tokens run along N.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from subtile.base.errors import SubtileError
from subtile.base.rounding import ceil_div, round_up
from subtile.tune.workload.calls import Call, Unserved, Workload, count, stated, torch_type
from subtile.tune.workload.quantization import Inputs, as_configured, in_type

NAME = "a model's config.json"
DEFAULT_TOKENS = (1, 16, 128, 1024, 8192)
_VOCABULARY_PADDING = 64  # vLLM's


class Family(NamedTuple):
    is_gated: bool = True
    biased: tuple[str, ...] = ()  # layers that have a bias unless the config says otherwise
    has_head: bool = True


_ALL_LAYERS = ("qkv", "attention output", "up", "down")
FAMILIES = {
    **dict.fromkeys(("llama", "mistral", "qwen3", "phi3", "granite", "olmo2", "smollm3"), Family()),
    **dict.fromkeys(("gemma", "gemma2", "gemma3_text"), Family()),
    **dict.fromkeys(("mixtral", "qwen3_moe", "deepseek_v2", "deepseek_v3"), Family()),
    **dict.fromkeys(("qwen2", "qwen2_moe"), Family(biased=("qkv",))),
    **dict.fromkeys(("gpt2", "gpt_neox", "opt"), Family(is_gated=False, biased=_ALL_LAYERS)),
    **dict.fromkeys(("bert", "roberta", "xlm-roberta"), Family(False, _ALL_LAYERS, has_head=False)),
}
_OTHER_NAMES = {
    "hidden_size": ("n_embd",),
    "num_attention_heads": ("n_head",),
    "intermediate_size": ("n_inner", "ffn_dim"),
    "num_experts": ("num_local_experts", "n_routed_experts"),
}


class Layer(NamedTuple):
    name: str
    outputs: int
    inputs: int
    has_bias: bool = False
    is_quantized: bool = True  # if the model is
    experts: int = 0  # each with a weight of this shape
    copies: int = 1  # of each token: the experts that it goes to


def read_config(
    document: dict[str, Any], file: str, tokens: Sequence[int], ranks: int, element: str | None
) -> Workload:
    """`element` takes the place of the model's own type."""
    nested = document.get("text_config")
    config = document | nested if isinstance(nested, dict) else document
    workload = Workload({NAME})
    try:
        model = Model(config, ranks)
        layers = list(model.layers())
        plain = torch_type(str(config.get("dtype") or config.get("torch_dtype") or "float32"))
    except Unserved as why:
        raise SubtileError(f"{file}: {why}") from None
    if model.kind not in FAMILIES:
        workload.notes.append(
            f"we do not know the model type {model.kind[:40]!a}, and took it to be like llama"
        )
    try:
        layers += model.expert_layers()
    except Unserved as why:
        workload.refuse(str(why), f"{file} (experts)")
    for layer in layers:
        try:
            keys = _keys(layer, plain, element, config.get("quantization_config"))
            outputs, inputs = count(layer.outputs, "size"), count(layer.inputs, "size")
            columns = [count(number * layer.copies, "size") for number in tokens]
        except Unserved as why:
            workload.refuse(str(why), f"{file} ({layer.name})", len(tokens))
            continue
        for number in columns:
            workload.add(Call((outputs, number, inputs), keys, layer.experts or 1), f"{file} ({layer.name})")
    return workload


class Model:
    def __init__(self, config: dict[str, Any], ranks: int) -> None:
        self._config, self._ranks = config, ranks
        self.kind = str(config.get("model_type", ""))
        self._family = FAMILIES.get(self.kind, Family())
        self._hidden, self._heads = self._number("hidden_size"), self._number("num_attention_heads")
        self.experts = self._number("num_experts", 0)

    def layers(self) -> Iterator[Layer]:
        """Each distinct one, as one rank has it."""
        yield from self._latent_attention() if self._config.get("kv_lora_rank") else self._attention()
        for width in self._mlp_widths():
            own = self._share(width, "the MLP's width")
            yield self._layer("up", own * (1 + self._family.is_gated), self._hidden, "mlp_bias")
            yield self._layer("down", self._hidden, own, "mlp_bias")
        if self.experts:
            yield Layer("router", self.experts, self._hidden, is_quantized=False)
        if self._family.has_head and (words := self._number("vocab_size", 0)):
            own = ceil_div(round_up(words, _VOCABULARY_PADDING), self._ranks)
            yield Layer("head", own, self._hidden, is_quantized=False)

    def expert_layers(self) -> list[Layer]:
        """Every rank has its share of each routed expert."""
        if not self.experts:
            return []
        width = self._number("moe_intermediate_size", 0) or self._number("intermediate_size")
        own, routing = self._share(width, "an expert's width"), self._number("num_experts_per_tok")
        shapes = {"experts' up": (2 * own, self._hidden), "experts' down": (self._hidden, own)}
        return [Layer(name, *shape, experts=self.experts, copies=routing) for name, shape in shapes.items()]

    def _attention(self) -> Iterator[Layer]:
        width, shared = (
            self._number("head_dim", self._hidden // self._heads),
            self._number("num_key_value_heads", self._heads),
        )
        heads = self._share(self._heads, "the number of heads")
        # With more ranks than key heads, each rank has a copy of one.
        own_shared = 1 if self._ranks % shared == 0 else self._share(shared, "the number of key heads")
        yield self._layer("qkv", (heads + 2 * own_shared) * width, self._hidden, "attention_bias")
        yield self._layer("attention output", self._hidden, heads * width, "attention_bias")

    def _latent_attention(self) -> Iterator[Layer]:
        """DeepSeek's. Every rank computes the low-rank projections whole, Q's and KV's as one GEMM."""
        keys = ("qk_nope_head_dim", "qk_rope_head_dim", "v_head_dim", "kv_lora_rank")
        plain, rotated, values, kv_rank = map(self._number, keys)
        heads, q_rank = self._share(self._heads, "the number of heads"), self._number("q_lora_rank", 0)
        yield Layer("low-rank q and kv", q_rank + kv_rank + rotated, self._hidden)
        yield Layer("q", heads * (plain + rotated), q_rank or self._hidden)
        yield Layer("kv", heads * (plain + values), kv_rank)
        yield Layer("attention output", self._hidden, heads * values)

    def _mlp_widths(self) -> Iterator[int]:
        """Of the MLPs that all tokens pass through."""
        config = self._config
        has_dense_layers = config.get("first_k_dense_replace") or config.get("mlp_only_layers")
        if not self.experts or has_dense_layers or self._number("decoder_sparse_step", 1) > 1:
            yield self._number("intermediate_size", 4 * self._hidden if self.kind == "gpt2" else None)
        if shared := self._number("n_shared_experts", 0):
            yield shared * self._number("moe_intermediate_size")
        if width := self._number("shared_expert_intermediate_size", 0):
            yield width

    def _layer(self, name: str, outputs: int, inputs: int, bias_key: str) -> Layer:
        key = "qkv_bias" if self.kind.startswith("qwen2") and name == "qkv" else bias_key
        is_fixed = self.kind.startswith("qwen2") and name != "qkv"
        return Layer(
            name, outputs, inputs, not is_fixed and bool(self._config.get(key, name in self._family.biased))
        )

    def _share(self, whole: int, what: str) -> int:
        if whole % self._ranks:
            raise Unserved(f"{what}, {whole}, does not divide among {self._ranks} ranks")
        return whole // self._ranks

    def _number(self, key: str, default: int | None = None) -> int:
        values = (self._config.get(name) for name in (key, *_OTHER_NAMES.get(key, ())))
        value = next(filter(None, values), None)
        if value is None and default is None:
            raise Unserved(f"it has no `{key}`, so it is not the config of a transformer that we know")
        return count(value, f"`{key}`") if value else default or 0


def _keys(
    layer: Layer, plain: str, chosen: str | None, quantization: Any
) -> tuple[tuple[str, str | bool], ...]:
    if chosen in ("bf16", "f16", "f32"):
        plain, chosen, quantization = chosen, None, None
    inputs = Inputs(plain, plain)
    if layer.is_quantized and (chosen or quantization):
        inputs = in_type(chosen, plain) if chosen else as_configured(quantization, plain)
    keys: dict[str, Any] = {"d": plain, "layout": "TN", "bias": plain if layer.has_bias else "none"}
    if layer.experts:
        keys |= {"grouped": "experts", "column_scale": True}
    return stated(**inputs._asdict(), **keys)
