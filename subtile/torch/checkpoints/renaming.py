"""Where a checkpoint's layers go in a model: transformers renames some as it loads, and fuses others."""

import re
import sys
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from torch import nn


class Place(NamedTuple):
    """The checkpoint's layers of one module."""

    layers: list[str]
    # For each weight that is made of several of them: those of each expert, in the order of their rows.
    parts: dict[str, list[list[str]]]
    obstacle: str = ""  # a conversion that packed weights cannot go through


def find_places(model: Any, layers: Iterable[str]) -> dict[str, Place]:
    """Give each module's place, by its name. A layer that has no module keeps its own name."""
    transformers = sys.modules.get("transformers")
    if not (transformers and isinstance(model, transformers.PreTrainedModel)):
        return {name: Place([name], {}) for name in layers}
    places, rename = dict[str, Place](), _Renaming(model)
    parts: dict[tuple[str, str], dict[int, dict[int, str]]] = defaultdict(lambda: defaultdict(dict))
    for layer in sorted(layers):
        key, converter, position = rename(layer)
        module, _, weight = key.rpartition(".")
        if obstacle := _obstacle(converter):
            for target in converter.target_patterns:
                other = key.replace(converter.target_patterns[0], target).rpartition(".")[0]
                places[other] = Place([layer], {}, obstacle)
            continue
        places.setdefault(module, Place([], {})).layers.append(layer)
        if converter:
            numbers = re.findall(r"\.(\d+)\.", layer) if weight != "weight" else []
            parts[module, weight][int(numbers[-1]) if numbers else 0][position] = layer
    for (module, weight), experts in parts.items():
        places[module].parts[weight] = [
            [each[at] for at in sorted(each)] for _, each in sorted(experts.items())
        ]
    return places


class _Renaming:
    def __init__(self, model: nn.Module) -> None:
        from transformers.conversion_mapping import get_model_conversion_mapping
        from transformers.core_model_loading import WeightConverter

        transforms = get_model_conversion_mapping(model)
        self._converters = [each for each in transforms if isinstance(each, WeightConverter)]
        self._renamings = [each for each in transforms if not isinstance(each, WeightConverter)]
        self._prefix, weights = model.base_model_prefix, ("weight", "gate_up_proj", "up_proj", "down_proj")
        modules = model.named_modules(remove_duplicate=False)
        self._keys = {f"{name}.{weight}": True for name, _ in modules for weight in weights}

    def __call__(self, layer: str) -> tuple[str, Any, int]:
        """Give a layer's weight's key in the model, its converter, and its place among the sources."""
        from transformers.core_model_loading import rename_source_key

        own = f"{layer}.weight"
        key, pattern = rename_source_key(own, self._renamings, self._converters, self._prefix, self._keys)
        if key not in self._keys:
            return own, None, 0
        converter = next((each for each in self._converters if pattern in each.source_patterns), None)
        return key, converter, converter.source_patterns.index(pattern) if converter else 0


def _obstacle(converter: Any) -> str:
    """Name a conversion's first step that does more than stack experts and join rows."""
    axis = 0
    for step in converter.operations if converter else ():
        if (type(step).__name__, getattr(step, "dim", None)) == ("MergeModulelist", 0):
            axis = 1
        elif (type(step).__name__, getattr(step, "dim", None)) != ("Concatenate", axis):
            return type(step).__name__
    return ""
