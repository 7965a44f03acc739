"""Checkpoints written by the libraries that define them, against those libraries' own values.

They need the `models` extra.
"""

import copy
import json
import warnings
from types import SimpleNamespace

import pytest
import torch
from torch import nn

import subtile
from subtile.torch.experts import Experts
from subtile.torch.layers import QuantizedLinear
from tests.torch.quantizing import llama, write_block_fp8, write_compressed

pytestmark = pytest.mark.slow


@pytest.fixture
def transformers():
    torch.manual_seed(0)
    with torch.no_grad():
        yield pytest.importorskip("transformers")


def assert_same(found, expected, bits=8):
    """To the rounding of a result with so many bits. A wrong scale or zero point is far outside that."""
    assert found.shape == expected.shape
    error = (found.float() - expected.float()).abs().max() / expected.float().abs().max()
    assert error <= 2.0 ** (1 - bits)


def save(folder, module, config):
    from safetensors.torch import save_file

    save_file(
        {f"0.{name}": x.contiguous() for name, x in module.state_dict().items()}, folder / "x.safetensors"
    )
    (folder / "config.json").write_text(json.dumps({"quantization_config": config}))


def from_files(lib, folder, features, k):
    model = subtile.torch.accelerate(nn.Sequential(nn.Linear(k, features)).half(), lib, checkpoint=folder)
    assert isinstance(model[0], QuantizedLinear)
    return model


def _weights(bits, kind, strategy, **more):
    return {"weights": {"num_bits": bits, "type": kind, "strategy": strategy, **more}}


@pytest.mark.parametrize(
    ("scheme", "target"),
    [
        *((name, "gfx950") for name in ("W4A16", "W4A16_ASYM", "MXFP4A16", "W8A8", "FP8", "FP8_DYNAMIC")),
        *(("FP8_BLOCK", "gfx950"), ("FP8_BLOCK", "gfx942"), ("FP8", "gfx942"), ("FP8_DYNAMIC", "gfx942")),
        (_weights(4, "int", "channel", symmetric=False), "gfx950"),
        (_weights(8, "int", "channel"), "gfx950"),
        (_weights(8, "float", "channel"), "gfx950"),
    ],
    ids=str,
)
def test_compressed_tensors(transformers, libraries, tmp_path, scheme, target):
    groups = {scheme: ["Linear"]} if isinstance(scheme, str) else {"all": {"targets": ["Linear"], **scheme}}
    write_compressed(llama(), tmp_path, groups)

    theirs, loaded = (transformers.LlamaForCausalLM.from_pretrained(tmp_path) for _ in range(2))
    subtile.torch.accelerate(loaded, libraries[target])
    filed = subtile.torch.accelerate(llama(), libraries[target], checkpoint=tmp_path)
    tokens = torch.arange(5).unsqueeze(0)
    expected = theirs(tokens).logits  # which unpacks its layers
    assert torch.cosine_similarity(loaded(tokens).logits.float(), expected.float(), dim=-1).min() > 0.995
    # In f32 their scales and products lose nothing to rounding, as ours do not.
    x, reference = torch.randn(5, 384).bfloat16(), theirs.model.layers[0].mlp.down_proj.float()
    for ours in (loaded, filed):
        assert sum(isinstance(each, QuantizedLinear) for each in ours.modules()) == 7
        assert_same(ours.model.layers[0].mlp.down_proj(x), reference(x.float()))


def quantized_in_groups(features, k, group_of):
    """A layer whose weights lie on a 4-bit grid, with that grid's scales and zero points."""
    scales = torch.rand(features, int(group_of.max()) + 1).half() / 8 + 0.01
    zeros, layer = torch.randint(0, 16, scales.shape), nn.Linear(k, features).half()
    layer.weight.copy_((torch.randint(0, 16, (features, k)) - zeros[:, group_of]) * scales[:, group_of])
    return layer, scales, zeros


def test_awq(transformers, libraries, tmp_path):
    with warnings.catch_warnings(action="ignore"):
        gemm = pytest.importorskip("awq.modules.linear.gemm")
    layer, scales, zeros = quantized_in_groups(64, 256, torch.arange(256) // 128)
    theirs = gemm.WQLinear_GEMM.from_linear(layer, 4, 128, scales=scales.T, zeros=zeros.T)
    save(tmp_path, theirs, transformers.AwqConfig().to_dict())
    x = torch.randn(5, 256).half()
    w = gemm.dequantize_gemm(theirs.qweight, theirs.qzeros, theirs.scales, 4, 128)
    expected = x.float() @ w.float() + theirs.bias
    assert_same(from_files(libraries["gfx950"], tmp_path, 64, 256)(x), expected, 11)
    assert isinstance(subtile.torch.accelerate(theirs, libraries["gfx950"]), QuantizedLinear)
    assert_same(theirs(x), expected, 11)


@pytest.mark.parametrize(("group", "is_shuffled"), [(32, False), (128, True), (256, False)])
def test_gptq(transformers, libraries, tmp_path, group, is_shuffled):
    TorchLinear = pytest.importorskip("gptqmodel.nn_modules.qlinear.torch").TorchLinear
    from gptqmodel.utils.model import convert_gptq_v1_to_v2_format_module, convert_gptq_v2_to_v1_format_module

    group_of = (torch.randperm(256) if is_shuffled else torch.arange(256)) // group
    layer, scales, zeros = quantized_in_groups(64, 256, group_of)
    theirs = TorchLinear(4, -1 if group == 256 else group, False, is_shuffled, 256, 64, bias=True)
    theirs.pack_original(layer, scales, zeros, group_of.int())
    x, config = (
        torch.randn(5, 256).half(),
        {"quant_method": "gptq", "bits": 4, "group_size": theirs.group_size},
    )
    expected = x.float() @ theirs.dequantize_weight().float() + theirs.bias
    save(tmp_path, theirs, config | {"checkpoint_format": "gptq_v2"})
    assert_same(from_files(libraries["gfx950"], tmp_path, 64, 256)(x), expected, 11)
    convert_gptq_v2_to_v1_format_module(theirs, SimpleNamespace(bits=4, pack_dtype=torch.int32))
    save(tmp_path, theirs, config)
    assert_same(from_files(libraries["gfx950"], tmp_path, 64, 256)(x), expected, 11)
    convert_gptq_v1_to_v2_format_module(theirs, 4, torch.int32)
    assert isinstance(subtile.torch.accelerate(theirs, libraries["gfx950"]), QuantizedLinear)
    assert_same(theirs(x), expected, 11)


@pytest.mark.parametrize("target", ["gfx942", "gfx950"])
def test_block_fp8(transformers, libraries, tmp_path, target):
    from transformers.integrations.finegrained_fp8 import FP8Linear

    model = llama()
    layer = model.model.layers[0].mlp.down_proj
    layer.weight *= (torch.rand(2, 3) * 4 + 0.1).repeat_interleave(128, 0).repeat_interleave(128, 1)
    state = write_block_fp8(model, tmp_path)

    dequantized = transformers.FineGrainedFP8Config(dequantize=True)
    ours = transformers.LlamaForCausalLM.from_pretrained(tmp_path, quantization_config=dequantized)
    x = (
        torch.randint(-4, 5, (5, 384)).bfloat16()
        * torch.tensor([1, 4, 0.25]).repeat_interleave(128).bfloat16()
    )
    x[:, ::128] = torch.tensor([7, 28, 1.75])  # each group's largest, so that fp8 holds all exactly
    expected = x.float() @ ours.model.layers[0].mlp.down_proj.weight.float().T
    subtile.torch.accelerate(ours, libraries[target], checkpoint=tmp_path)
    module = FP8Linear(384, 256, (128, 128))
    module.load_state_dict(
        {name: state[f"model.layers.0.mlp.down_proj.{name}"] for name in module.state_dict()}
    )
    for each in (ours.model.layers[0].mlp.down_proj, subtile.torch.accelerate(module, libraries[target])):
        assert isinstance(each, QuantizedLinear)
        assert_same(each(x), expected)


def test_gpt_oss(transformers, libraries, tmp_path):
    sizes = {"hidden_size": 96, "intermediate_size": 64, "num_hidden_layers": 1, "head_dim": 16}
    heads = {
        "num_attention_heads": 2,
        "num_key_value_heads": 1,
        "num_local_experts": 4,
        "num_experts_per_tok": 2,
    }
    model = transformers.GptOssForCausalLM(
        transformers.GptOssConfig(vocab_size=32, **sizes, **heads)
    ).bfloat16()
    state = model.state_dict()
    for name in [name for name in state if name.endswith(("gate_up_proj", "down_proj"))]:
        experts, k, rows = state.pop(name).shape
        state[f"{name}_blocks"] = torch.randint(0, 256, (experts, rows, k // 32, 16), dtype=torch.uint8)
        state[f"{name}_scales"] = torch.randint(122, 126, (experts, rows, k // 32), dtype=torch.uint8)
        state[f"{name}_bias"].normal_()
    model.config.quantization_config = {"quant_method": "mxfp4"}
    model.save_pretrained(tmp_path, state_dict=state, save_original_format=False)

    dequantized = transformers.Mxfp4Config(dequantize=True)
    model = transformers.GptOssForCausalLM.from_pretrained(tmp_path, quantization_config=dequantized)
    tokens, x, mlp = torch.arange(5).unsqueeze(0), torch.randn(1, 9, 96).bfloat16(), model.model.layers[0].mlp
    logits, mixed, dense = model(tokens).logits, mlp(x)[0], copy.deepcopy(mlp)
    subtile.torch.accelerate(model, libraries["gfx950"], checkpoint=tmp_path)
    assert isinstance(mlp.experts, Experts)
    assert_same(mlp(x)[0], mixed, 7)  # both round to bf16 between their steps
    assert_same(model(tokens).logits, logits, 7)
    assert_same(torch.compile(mlp, fullgraph=True, backend="aot_eager")(x)[0], mixed, 7)
    torch.testing.assert_close(mlp.state_dict(), dense.state_dict(), rtol=0, atol=0)
    with torch.enable_grad():
        inputs = x.requires_grad_()
        expected, *found = (
            torch.autograd.grad(
                f(inputs)[0].float().square().sum(), (x, of.router.weight, of.experts.down_proj_bias)
            )
            for f, of in (
                (dense, dense),
                (mlp, mlp),
                (torch.compile(mlp, fullgraph=True, backend="aot_eager"), mlp),
            )
        )
    for gradients in found:
        for pair in zip(gradients, expected, strict=True):
            assert_same(*pair, 5)
