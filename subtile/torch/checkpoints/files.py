"""A checkpoint's folder, as `save_pretrained` writes it: config.json and safetensors files."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from subtile.base.errors import SubtileError, Unsupported
from subtile.torch.checkpoints import layer_settings
from subtile.torch.checkpoints.renaming import find_places
from subtile.torch.checkpoints.stored import Settings

_MARKS = ("qweight", "weight_scale", "weight_scale_inv", "gate_up_proj_blocks")  # of a quantized layer
_MODELOPT = "hf_quant_config.json"  # where its older releases put all settings


class Checkpoint:
    def __init__(self, folder: Path, model: nn.Module) -> None:
        from safetensors import SafetensorError, safe_open

        self._files: dict[str, dict[str, Any]] = defaultdict(dict)  # by layer, then by tensor
        path = folder / "config.json"
        try:
            config: Any = dict(json.loads(path.read_bytes())).get("quantization_config")
            if not (config and "quant_method" in config) and (folder / _MODELOPT).is_file():
                config = json.loads((path := folder / _MODELOPT).read_bytes())
            self._config = dict(config)
        except OSError as error:
            raise SubtileError(f"checkpoint must be a model's folder: {path}: {error.strerror}") from error
        except (KeyError, TypeError, ValueError) as error:
            raise SubtileError(f"{path} is not JSON with a quantization_config") from error
        for path in sorted(folder.glob("*.safetensors")):
            try:
                file: Any = safe_open(path, "pt")
            except (OSError, SafetensorError) as error:
                raise SubtileError(f"cannot read {path}: {error}") from error
            for key in file.keys():  # noqa: SIM118  (it is no mapping)
                layer, _, name = key.rpartition(".")
                self._files[layer][name] = file
        quantized = {layer for layer, names in self._files.items() if any(x in names for x in _MARKS)}
        if not quantized:
            raise SubtileError(f"{folder} has no safetensors file with a quantized layer")
        self.places = find_places(model, quantized)  # by the name of their module

    def read(self, module: str) -> tuple[dict[str, Tensor], Settings, dict[str, list[list[str]]]]:
        """Give a module's tensors, its settings, and the prefixes that any weight's parts have there."""
        layers, parts, obstacle = self.places[module]
        if obstacle:
            raise Unsupported(
                f"transformers loads its weight through a {obstacle}, which packed weights cannot"
            )
        settings = [self._settings(layer, module) for layer in layers]
        if any(each != settings[0] for each in settings):
            raise Unsupported("the checkpoint quantizes its parts in different ways")
        if not parts:
            return self._tensors(layers[0]), settings[0], {}
        short = {layer: ".".join(layer.split(".")[-2:]) for layer in layers}  # such as 0.w1
        tensors = {
            f"{short[layer]}.{name}": x for layer in layers for name, x in self._tensors(layer).items()
        }
        return (
            tensors,
            settings[0],
            {name: [[*map(short.__getitem__, x)] for x in each] for name, each in parts.items()},
        )

    def _tensors(self, layer: str) -> dict[str, Tensor]:
        """Copy a layer's tensors out of their files, which saving the model may overwrite."""
        prefix = layer and f"{layer}."
        return {name: file.get_tensor(prefix + name).clone() for name, file in self._files[layer].items()}

    def _settings(self, layer: str, module: str) -> Settings:
        """Find a layer's rule. A config may use its name in the files, or its module's."""
        if (settings := layer_settings(self._config, layer) or layer_settings(self._config, module)) is None:
            raise Unsupported("no rule of the checkpoint's config quantizes it")
        return settings
