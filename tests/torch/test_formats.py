"""Every format of compressed-tensors, Quark and ModelOpt: written by that library, and against its values."""

import copy
import json
import warnings

import pytest
import torch

import subtile
from subtile.torch.layers import QuantizedLinear
from tests.torch.quantizing import write_compressed

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]
with warnings.catch_warnings(action="ignore"):
    transformers = pytest.importorskip("transformers")
    PRESETS = pytest.importorskip("compressed_tensors.quantization.quant_scheme").PRESET_SCHEMES

JUDGED = ("NVFP4", "W4A8", "FP8_BLOCK")
TOKENS = torch.arange(8).unsqueeze(0)


@pytest.fixture(autouse=True)
def shared_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("SUBTILE_CACHE", str(tmp_path_factory.getbasetemp() / "formats"))
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def llama(dtype=torch.bfloat16):
    sizes = {"hidden_size": 128, "intermediate_size": 256, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.LlamaConfig(vocab_size=32, architectures=["LlamaForCausalLM"], **sizes)
    return transformers.LlamaForCausalLM(config).to(dtype)


def down_proj(model):
    return model.model.layers[0].mlp.down_proj


def accelerated(model, target="gfx950", **keywords):
    """Move the one layer that is compared, which spares the others' kernels."""
    subtile.torch.accelerate(model, target=target, layers=["down_proj"], strict=True, **keywords)
    assert isinstance(down_proj(model), QuantizedLinear)
    return down_proj(model)


def assert_same(ours, reference, has_ties=True):
    """Theirs runs in f32, where its scales and products lose nothing to rounding, as ours do not."""
    x = (torch.randn(1, 5, 256) * torch.rand(5, 1) * torch.rand(256)).bfloat16()
    x = x if has_ties else torch.rand(x.shape)
    found, expected = ours(x).float(), reference(x.float())
    assert (found - expected).abs().max() <= 2**-7 * expected.abs().max()


def _weights(bits, strategy, **more):
    return {"weights": {"num_bits": bits, "type": "int", "strategy": strategy, **more}}


@pytest.mark.parametrize(
    ("scheme", "target"),
    [
        *(
            pytest.param(x, "gfx950", marks=[pytest.mark.judge] * (x in JUDGED))
            for x in PRESETS
            if PRESETS[x]
        ),
        *((name, "gfx942") for name in ("W4AFP8", "MXFP4", "MXFP4XFP8")),
        (_weights(4, "group", group_size=16, symmetric=False), "gfx950"),
        (_weights(8, "channel", symmetric=False), "gfx950"),
        (_weights(3, "group", group_size=32, symmetric=False), "gfx950"),
    ],
    ids=str,
)
def test_compressed_tensors(tmp_path, scheme, target):
    groups = {scheme: ["Linear"]} if isinstance(scheme, str) else {"all": {"targets": ["Linear"], **scheme}}
    write_compressed(llama(), tmp_path, groups)
    theirs, loaded = (transformers.LlamaForCausalLM.from_pretrained(tmp_path) for _ in range(2))
    theirs(TOKENS)  # which unpacks its layers
    reference = down_proj(theirs).float()
    for ours in (accelerated(loaded, target), accelerated(llama(), target, checkpoint=tmp_path)):
        assert_same(ours, reference)
        torch.testing.assert_close(ours.weight.float(), reference.weight, rtol=2**-6, atol=0)


@pytest.mark.parametrize("target", ["gfx90a", "gfx1100"])
@pytest.mark.parametrize("scheme", ["FP8", "FP8_BLOCK"])
def test_without_fp8_instructions_inputs_keep_16_bits(tmp_path, scheme, target):
    write_compressed(llama(), tmp_path, {scheme: ["Linear"]})
    theirs = transformers.LlamaForCausalLM.from_pretrained(tmp_path)
    theirs(TOKENS)
    assert_same(
        accelerated(llama(), target, checkpoint=tmp_path), lambda x: x @ down_proj(theirs).weight.float().T
    )


@pytest.mark.parametrize(
    "scheme",
    [
        "uint4_wo_32",
        *("fp8", "ptpc_fp8", "int8", "int4_wo_128", "int4_wo_per_channel", "uint4_wo_per_channel"),
        *("int4_wa_64", "int4_fp8", "mxfp4", "mxfp4_fp8", "mxfp6_e3m2", "mxfp4_mxfp6_e2m3", "nvfp4"),
    ],
)
def test_quark(tmp_path, scheme):
    """No judge, since importing Quark and compiling its extension take over a minute."""
    quark = pytest.importorskip("quark.torch")
    quantizer = quark.ModelQuantizer(quark.LLMTemplate.get("llama").get_config(scheme=scheme))
    model = quantizer.quantize_model(llama(), torch.utils.data.DataLoader(TOKENS))
    quark.export_safetensors(quantizer.freeze(model), str(tmp_path))
    theirs, imported = (quark.import_model_from_safetensors(llama(), str(tmp_path)) for _ in range(2))
    loaded = transformers.LlamaForCausalLM.from_pretrained(tmp_path)
    folder = tmp_path if scheme in ("int4_fp8", "nvfp4") else None
    for ours in (
        accelerated(imported),
        accelerated(loaded, checkpoint=folder),
        accelerated(llama(), checkpoint=tmp_path),
    ):
        # Quark multiplies by a reciprocal, which sends some ties the other way: a large step in 4 bits.
        assert_same(ours, down_proj(theirs), has_ties=scheme != "int4_wa_64")


def _as_modelopt_computes(layer, name):
    """Its layers need CUDA for blocks of floats, so those go through its tensor classes."""
    from modelopt.torch.quantization import qtensor

    layer = copy.deepcopy(layer).float()
    if not any(kind in name for kind in ("NVFP4", "MXFP")):
        return layer

    def rounded(x, quantizer):
        if not quantizer.is_enabled:
            return x
        if "MXFP8" in name:
            elements, scale = qtensor.MXFP8QTensor.quantize(x)
            return elements.dequantize(x.dtype, scale=scale)
        if "MXFP4" in name:
            elements, scale = qtensor.MXFP4QTensor.quantize(x, 32)
            return elements.dequantize(x.dtype, scale=scale, block_sizes={-1: 32})
        overall = qtensor.NVFP4QTensor.get_activation_scaling_factor(quantizer)
        elements, scale, _ = qtensor.NVFP4QTensor.quantize(x, 16, weights_scaling_factor_2=overall)
        return elements.dequantize(x.dtype, scale=scale, double_scale=overall, block_sizes={-1: 16})

    return lambda x: rounded(x, layer.input_quantizer) @ rounded(layer.weight, layer.weight_quantizer).T


@pytest.mark.parametrize(
    "name",
    [
        pytest.param("NVFP4_DEFAULT", marks=pytest.mark.judge),
        *("FP8_DEFAULT", "FP8_PER_CHANNEL_PER_TOKEN", "FP8_2D_BLOCKWISE_WEIGHT_ONLY", "INT8_WEIGHT_ONLY"),
        *("INT8_SMOOTHQUANT", "INT4_AWQ", "W4A16_NVFP4", "MXFP8_DEFAULT", "MXFP4_DEFAULT"),
    ],
)
def test_modelopt(tmp_path, name):
    mtq = pytest.importorskip("modelopt.torch.quantization")
    from modelopt.torch.export import export_hf_checkpoint

    # Weights of 16 bits often lie on ties, which its layers and its export round differently.
    model = mtq.quantize(llama(torch.float32), getattr(mtq, f"{name}_CFG"), lambda model: model(TOKENS))
    reference = _as_modelopt_computes(down_proj(model), name)
    export_hf_checkpoint(model, export_dir=tmp_path)
    loaded = transformers.LlamaForCausalLM.from_pretrained(
        tmp_path, dtype=torch.bfloat16, ignore_mismatched_sizes=True
    )
    has_ties = "MXFP4" not in name  # its tensor class rounds those toward zero
    assert_same(accelerated(loaded, checkpoint=tmp_path), reference, has_ties)
    config = json.loads((tmp_path / "config.json").read_text())
    del config["quantization_config"]  # as its older releases wrote it
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert_same(accelerated(llama(), checkpoint=tmp_path), reference, has_ties)
