"""Checkpoints of a small Llama, written by the libraries that define their formats."""

from types import SimpleNamespace

import pytest
import torch


def llama():
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 256, "intermediate_size": 384, "num_hidden_layers": 1, "num_attention_heads": 2}
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=32, **sizes)).bfloat16()


def _calibrate(layer):
    from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam

    if hasattr(layer, "weight_codebook"):
        layer.weight_codebook.copy_(torch.randn(layer.weight_codebook.shape).sort().values)
        layer.weight_scale.copy_(torch.randint(119, 123, layer.weight_scale.shape))
        return
    rows, columns = layer.weight_scale.reshape(len(layer.weight_scale), -1).shape
    blocks, overall = layer.weight.unflatten(0, (rows, -1)).unflatten(2, (columns, -1)), None
    blocks *= torch.rand(rows, 1, columns, 1) * 3 + 0.3  # so that a neighbour's scale is no near miss
    if hasattr(layer, "weight_global_scale"):
        overall = layer.weight_global_scale.copy_(generate_gparam(blocks.min(), blocks.max()))
    found = calculate_qparams(
        blocks.amin((1, 3)), blocks.amax((1, 3)), layer.quantization_scheme.weights, overall
    )
    for name, values in zip(("weight_scale", "weight_zero_point"), found, strict=True):
        if hasattr(layer, name):
            getattr(layer, name).copy_(values.reshape(getattr(layer, name).shape))
    for name, value in (("input_scale", 2**-7), ("input_global_scale", 300)):
        if hasattr(layer, name):
            getattr(layer, name).fill_(value)


@torch.no_grad()
def write_compressed(model, folder, groups):
    ct = pytest.importorskip("compressed_tensors")
    from compressed_tensors.quantization import QuantizationConfig, apply_quantization_config

    apply_quantization_config(model, QuantizationConfig(config_groups=groups, ignore=["lm_head"]))
    for layer in (each for each in model.modules() if hasattr(each, "quantization_scheme")):
        _calibrate(layer)
    compressor = ct.ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    model.save_pretrained(folder)
    compressor.update_config(folder)


def write_block_fp8(model, folder, suffix="_proj.weight"):
    """Quantize the weights whose names end so, and give the tensors that were saved."""
    from transformers import FineGrainedFP8Config
    from transformers.integrations.finegrained_fp8 import Fp8Quantize

    config = FineGrainedFP8Config(modules_to_not_convert=["lm_head"])
    state, quantize = model.state_dict(), Fp8Quantize(SimpleNamespace(quantization_config=config)).convert
    state |= quantize({name: x for name, x in state.items() if name.endswith(suffix)})
    model.config.quantization_config = config
    model.save_pretrained(folder, state_dict=dict(state))
    return state


def write_block_fp8_experts(model, folder):
    """Quantize every projection, with layers for each expert, as such checkpoints are published."""
    from safetensors.torch import load_file, save_file
    from transformers import FineGrainedFP8Config
    from transformers.integrations.finegrained_fp8 import Fp8Quantize

    model.config.quantization_config = config = FineGrainedFP8Config(modules_to_not_convert=["lm_head"])
    model.save_pretrained(folder)
    state, quantize = (
        load_file(folder / "model.safetensors"),
        Fp8Quantize(SimpleNamespace(quantization_config=config)).convert,
    )
    state |= quantize({name: x for name, x in state.items() if "_proj." in name or ".experts." in name})
    save_file({name: x.clone() for name, x in state.items()}, folder / "model.safetensors", {"format": "pt"})
