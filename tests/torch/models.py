"""Small models and checkpoints whose products are exact."""

import json

import torch
from safetensors.torch import save_file
from torch import nn

import subtile


def whole_numbers(*shape, seed=0):
    return torch.randint(-2, 3, shape, generator=torch.Generator().manual_seed(sum(shape) + seed)).half()


def network():
    model = nn.Sequential(nn.Linear(32, 8), nn.ReLU(), nn.Linear(8, 6, bias=False)).half()
    model.load_state_dict({name: whole_numbers(*x.shape) for name, x in model.state_dict().items()})
    return model


def gptq(seed=0):
    """Give a layer's tensors, its config and its values. Its groups are out of order."""
    codes, group_of = whole_numbers(8, 128, seed=seed).int() + 8, torch.arange(128, dtype=torch.int32) % 2
    scales = 2 ** whole_numbers(2, 8, seed=seed)
    tensors = {
        "qweight": (codes.view(8, 16, 8) << torch.arange(0, 32, 4)).sum(-1).int().T.contiguous(),
        "qzeros": torch.full((2, 1), 0x77777777, dtype=torch.int32),
        "scales": scales,
        "g_idx": group_of,
    }
    return tensors, {"quant_method": "gptq", "bits": 4, "group_size": 64}, (codes - 8) * scales[group_of].T


def block_fp8(seed=0):
    w = whole_numbers(8, 256, seed=seed)
    tensors = {"weight": w.to(torch.float8_e4m3fn), "weight_scale_inv": torch.tensor([[126, 128]]).byte()}
    config = {"quant_method": "fp8", "weight_block_size": [128, 128], "scale_fmt": "ue8m0"}
    return tensors, config, w * torch.tensor([0.5, 2]).half().repeat_interleave(128)


def static_int8(seed=0):
    w = whole_numbers(8, 64, seed=seed)
    tensors = {
        "weight": w.char(),
        "weight_scale": torch.tensor([0.5]),
        "input_scale": torch.tensor([2.0**-seed]),
    }
    bytes_ = {"num_bits": 8, "type": "int", "strategy": "tensor"}
    group = {"targets": ["Linear"], "weights": bytes_, "input_activations": bytes_}
    return tensors, {"quant_method": "compressed-tensors", "config_groups": {"all": group}}, w / 2


METHODS = [gptq, block_fp8, static_int8]


def write_checkpoint(folder, method, layers=1, seed=0):
    """Write layers named 0, 1 and so on, and give the model that loading them dequantized would."""
    state, dense = {}, nn.Sequential()
    for layer in range(layers):
        tensors, config, w = method(seed + layer)
        state |= {f"{layer}.{name}": x for name, x in (tensors | {"bias": whole_numbers(8)}).items()}
        dense.append(nn.Linear(w.shape[1], 8).half())
        dense[-1].load_state_dict({"weight": w, "bias": whole_numbers(8)})
    save_file(state, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps({"quantization_config": config}), encoding="utf-8-sig")
    return dense


def quantized(lib, folder, method, layers=1, seed=0):
    """Give a model with the checkpoint's layers, the same model dequantized, and an input."""
    dense = write_checkpoint(folder, method, layers, seed)
    model = nn.Sequential(*(nn.Linear(each.in_features, 8) for each in dense)).to(torch.float16)
    subtile.torch.accelerate(model, lib, checkpoint=folder, report=None)
    return model, dense, whole_numbers(3, dense[0].in_features)
