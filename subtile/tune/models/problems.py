"""A model's layers as the problems that `subtile.torch.accelerate` asks of a library."""

import re
from collections.abc import Sequence
from typing import Any

from subtile.base.errors import SubtileError, Unsupported
from subtile.contract.kernel import SIZE_LIMIT
from subtile.torch.checkpoints import layer_problem
from subtile.tune.models.layers import Layer, survey
from subtile.tune.models.meta import build_model
from subtile.tune.models.quantized import checkpoint_name, quantized_layers
from subtile.tune.models.serving import fusible, on_one_rank
from subtile.tune.tables import Unserved
from subtile.tune.type_names import element_named, layer_inputs
from subtile.tune.workload.calls import GemmCall, Keys, Workload, routed, stated

_PLAIN_TYPES = ("bf16", "f16", "f32")


class ModelProblems:
    def __init__(self, document: dict[str, Any], element: str | None, workload: Workload) -> None:
        """Build the model. `element` takes the place of its own type, or of its quantization."""
        self._model, self._workload = build_model(document), workload
        settings = _either(document, "quantization_config")
        self._settings = None if element else settings
        self._element = None if element in _PLAIN_TYPES else element
        self._dtype = element if element in _PLAIN_TYPES else self._own_type(document, settings or element)
        self._layers, self._unclear = survey(self._model)
        try:
            is_quantized = quantized_layers(self._model, self._settings or {})
            self._quantized = {layer.name for layer in self._layers if is_quantized(layer)}
        except (TypeError, AttributeError, re.error) as error:
            raise SubtileError(f"its `quantization_config` cannot be read: {error!r:.200}") from None

    def enter(self, targets: Sequence[str], tokens: Sequence[int], ranks: int) -> None:
        """Add every layer on its own, and then those that a server fuses."""
        for name in self._unclear:
            self._workload.refuse("we cannot tell how this weight is multiplied", layer=_pattern(name))
        shares = []
        for layer in self._layers:
            try:
                shares.append(on_one_rank(self._model, layer, ranks))
            except Unserved as why:
                self._workload.refuse(str(why), layer=_pattern(layer.name))
        for target in targets:
            served = {each.name: keys for each in shares if (keys := self._keys(each, target))}
            for group in (*([each] for each in shares), *fusible(shares)):
                types = {served.get(each.name) for each in group}
                if len(types) == 1 and (keys := types.pop()):
                    self._add(group, keys, target, tokens)

    def _add(self, group: list[Layer], keys: Keys, target: str, tokens: Sequence[int]) -> None:
        first, outputs, own = group[0], sum(each.outputs for each in group), dict(keys)
        name = "+".join([_pattern(first.name), *(each.name.rpartition(".")[2] for each in group[1:])])
        if any(each.has_bias for each in group):
            own["bias"] = own["d"]
        for number in tokens:
            size = outputs, number * (first.choices or 1), first.inputs
            if max(size) >= SIZE_LIMIT:
                self._workload.refuse(f"its sizes are not under {SIZE_LIMIT}", layer=name)
            elif min(size) > 0:
                self._workload.add(GemmCall(size, stated(**own), first.batch, target=target), layer=name)

    def _keys(self, layer: Layer, target: str) -> Keys | None:
        """Give the layer's problem type but for its bias, or list it as unserved."""
        is_quantized = layer.name in self._quantized
        dtype = "f32" if self._stays_f32(layer) else self._dtype
        keys: dict[str, Any]
        if self._element and is_quantized:
            keys = {"d": dtype, **layer_inputs(self._element, dtype)}
        else:
            try:
                settings = _settings_of(layer, self._settings) if is_quantized and self._settings else None
                problem = layer_problem(settings, checkpoint_name(layer), layer.inputs, dtype, target)
            except Unsupported as why:
                self._workload.refuse(f"{why}; --type tunes it in another type", layer=_pattern(layer.name))
                return None
            keys = problem._asdict()
        return stated(layout="TN", **keys | (routed(keys.get("scale", "none")) if layer.choices else {}))

    def _stays_f32(self, layer: Layer) -> bool:
        names = set(self._model._keep_in_fp32_modules_strict or ())
        names |= set(self._model._keep_in_fp32_modules or ()) if self._dtype == "f16" else set()
        return any(re.search(rf"(^|\.){name}(\.|$)", f"{layer.name}.weight") for name in names)

    def _own_type(self, document: dict[str, Any], is_quantized: object) -> str:
        if not (name := _either(document, "dtype") or _either(document, "torch_dtype")):
            name = "bf16" if is_quantized else "f32"
            self._workload.notes.append(f"it has no `dtype`, and is taken to be {name}")
        if (element := element_named(str(name))) not in _PLAIN_TYPES:
            raise SubtileError(f"its `dtype` is {element}: give --type bf16, f16 or f32")
        return element


def _settings_of(layer: Layer, config: dict[str, Any]) -> dict[str, Any]:
    if layer.choices and config.get("expert_dtype", "fp8") != "fp8":
        raise Unsupported(f"its experts are {config['expert_dtype']!a:.20}, with fp8 inputs")
    # `accelerate` does not load fbgemm's layers, but its fp8 kernels take their scale for each row.
    return {"quant_method": "fp8"} if config.get("quant_method") == "fbgemm_fp8" else config


def _either(document: dict[str, Any], key: str) -> Any:
    text = document.get("text_config")
    return document.get(key) or (text.get(key) if isinstance(text, dict) else None)


def _pattern(name: str) -> str:
    return re.sub(r"\b\d+\b", "*", name)
