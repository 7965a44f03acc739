"""Have transformers build a model on the meta device: with no weights, no network and no remote code."""

import os
import re
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import Any
from unittest.mock import patch

import torch
import transformers
from transformers.models.auto import modeling_auto

from subtile.base.errors import SubtileError

# These keys name code to fetch or to run, or ask for packages that shapes do not need.
_DROPPED = re.compile(r"auto_map|quantization_config|_?(attn|experts)_implementation\w*")
_COUNTS = re.compile(r"(\w*_)?(layers?|experts|blocks|depths?|labels)")
_MOST_COUNTED = 100_000
_MOST_MODULES = 200_000
_MAPPINGS = ("IMAGE_TEXT_TO_TEXT", "SEQ_TO_SEQ_CAUSAL_LM", "SPEECH_SEQ_2_SEQ", "CAUSAL_LM")


def build_model(document: dict[str, Any]) -> Any:
    kind, version = document.get("model_type"), transformers.__version__
    if not isinstance(kind, str):
        raise SubtileError("it has no `model_type`, so it is not a model's config")
    if kind not in transformers.CONFIG_MAPPING:
        raise SubtileError(
            f"transformers {version} has no model type {kind[:40]!a}, and a repository's own code is never "
            "run: upgrade transformers, or give the sizes in a log or a table"
        )
    try:
        with _confined(), torch.device("meta"):
            config = transformers.CONFIG_MAPPING[kind].from_dict(_cleaned(document))
            return _model_class(config)._from_config(config, attn_implementation="eager")
    except SubtileError:
        raise
    except Exception as error:  # a model's constructor may raise anything for a bad value
        why = " ".join(f"{type(error).__name__}: {error}".split())[:400]
        raise SubtileError(f"transformers {version} cannot build this {kind}: {why}") from None


def _model_class(config: Any) -> Any:
    """Take the class that the config names, or else the one that generates text, or else the bare model."""
    for name in config.architectures or ():
        if getattr(named := getattr(transformers, name, None), "config_class", None) is type(config):
            return named
    mappings = [getattr(modeling_auto, f"MODEL_FOR_{name}_MAPPING") for name in _MAPPINGS]
    for mapping in (*mappings, modeling_auto.MODEL_MAPPING):
        if type(config) in mapping:
            return mapping[type(config)]
    raise SubtileError(f"{config.model_type} is only a part of a model: give the whole model's config")


def _cleaned(value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _cleaned(each, name) for name, each in value.items() if not _DROPPED.fullmatch(name)}
    if isinstance(value, list):
        return [_cleaned(each, key) for each in value]
    if isinstance(value, int) and value > _MOST_COUNTED and _COUNTS.fullmatch(key):
        raise SubtileError(f"its `{key}` is over the limit of {_MOST_COUNTED:,}")
    return value


@contextmanager
def _confined() -> Iterator[None]:
    """Keep transformers offline and quiet, and stop a model that has no end."""
    modules = iter(range(_MOST_MODULES))

    def count(*_: object) -> None:
        if next(modules, None) is None:
            raise SubtileError(f"its model has more than {_MOST_MODULES:,} modules")

    with ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ, HF_HUB_OFFLINE="1", USE_HUB_KERNELS="0"))
        stack.enter_context(patch("huggingface_hub.constants.HF_HUB_OFFLINE", True))
        if find_spec("kernels"):  # which would import a Hub repository's code from its cache
            for name in ("kernels.get_kernel", "transformers.integrations.hub_kernels.get_kernel_hub"):
                stack.enter_context(patch(name, create=True, side_effect=FileNotFoundError("not fetched")))
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        stack.enter_context(torch.nn.modules.module.register_module_module_registration_hook(count))
        stack.callback(transformers.logging.set_verbosity, transformers.logging.get_verbosity())
        transformers.logging.set_verbosity(transformers.logging.CRITICAL)
        yield
