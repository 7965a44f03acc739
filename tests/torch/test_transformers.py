"""Quantized transformers models, loaded in each way, then saved, tuned with PEFT and compiled."""

import copy
import pickle

import pytest
import torch

import subtile
from subtile.torch.layers import QuantizedLinear
from tests.torch.quantizing import llama, write_block_fp8, write_compressed

pytestmark = pytest.mark.slow
transformers = pytest.importorskip("transformers")
TOKENS = torch.arange(3, 7).unsqueeze(0)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def load(folder, **options):
    return transformers.AutoModelForCausalLM.from_pretrained(folder, **options)


def error(found, expected):
    return ((found.float() - expected.float()).norm() / expected.float().norm()).item()


def packed(lib, folder):
    write_compressed(llama(), folder, {"W4A16": ["Linear"]})
    return subtile.torch.accelerate(load(folder), lib)


def only_a_part(lib, folder):
    write_compressed(llama(), folder, {"W4A16": ["Linear"]})
    subtile.torch.accelerate((model := load(folder)).model.layers[0].mlp, lib)
    return model


def with_layers_that_stay(lib, folder):
    write_compressed(
        llama(),
        folder,
        {
            "FP8_DYNAMIC": ["re:.*mlp.*proj"],
            "six": {"targets": ["re:.*attn.*proj"], "weights": {"num_bits": 6, "strategy": "channel"}},
        },
    )
    return subtile.torch.accelerate(load(folder), lib)


def after_a_forward_pass(lib, folder):
    write_compressed(llama(), folder, {"W4A16": ["Linear"]})
    (model := load(folder))(TOKENS)
    return subtile.torch.accelerate(model, lib, checkpoint=folder)


def dequantized_int4(lib, folder):
    write_compressed(llama(), folder, {"W4A16_ASYM": ["Linear"]})
    model = load(folder, quantization_config=transformers.CompressedTensorsConfig(dequantize=True))
    return subtile.torch.accelerate(model, lib, checkpoint=folder)


def dequantized_fp8(lib, folder):
    write_block_fp8(llama(), folder)
    model = load(folder, quantization_config=transformers.FineGrainedFP8Config(dequantize=True))
    return subtile.torch.accelerate(model, lib, checkpoint=folder)


WAYS = [packed, only_a_part, with_layers_that_stay, after_a_forward_pass, dequantized_int4, dequantized_fp8]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.judge
def test_a_saved_model_is_the_same_model(libraries, tmp_path, way):
    model = way(libraries["gfx950"], tmp_path / "in")
    assert isinstance(model.model.layers[0].mlp.up_proj, QuantizedLinear)
    expected = load(tmp_path / "in")(TOKENS).logits
    for folder in ("before", "after"):  # a forward pass
        model.save_pretrained(tmp_path / folder)
        assert error(load(tmp_path / folder)(TOKENS).logits, expected) < 0.01
        assert error(model(TOKENS).logits, expected) < 0.1  # fp8 inputs are rounded
    model.load_state_dict(model.state_dict())


def test_a_packed_model_can_be_pickled_compiled_and_exported_whole(libraries, tmp_path):
    model = packed(libraries["gfx950"], tmp_path)
    twin, program = (
        pickle.loads(pickle.dumps(model)),
        torch.export.export(model, (TOKENS,), {"use_cache": False}),
    )
    expected = model(TOKENS).logits
    for each in (twin, program.module(), torch.compile(model, fullgraph=True, backend="aot_eager")):
        assert error(each(TOKENS, use_cache=False).logits, expected) < 0.01


@pytest.mark.parametrize(
    ("way", "options"), [(packed, {}), (packed, {"use_dora": True}), (dequantized_fp8, {})]
)
@pytest.mark.judge
def test_lora_has_the_dequantized_models_gradients(libraries, tmp_path, way, options):
    peft = pytest.importorskip("peft")
    ours, theirs = way(libraries["gfx950"], tmp_path), load(tmp_path)
    theirs(TOKENS)  # which unpacks it
    config, gradients = peft.LoraConfig(target_modules="all-linear", init_lora_weights=False, **options), []
    for model in (theirs, ours):
        torch.manual_seed(0)
        model.gradient_checkpointing_enable()
        tuned = peft.get_peft_model(model, copy.deepcopy(config)).train()
        tuned(TOKENS, labels=TOKENS).loss.backward()
        gradients.append([x.grad for x in tuned.parameters() if x.requires_grad])
    assert len(gradients[0]) >= 14
    assert max(error(*each) for each in zip(*gradients, strict=True)) < (0.05 if way is packed else 0.2)
    with pytest.raises(subtile.SubtileError, match="load the model dequantized"):
        tuned.merge_and_unload()


def test_the_layers_inside_pefts_wrappers_are_counted_once(libraries, capsys):
    peft = pytest.importorskip("peft")
    model = peft.get_peft_model(llama(), peft.LoraConfig(target_modules=["q_proj"])).bfloat16()
    subtile.torch.accelerate(model, libraries["gfx950"])
    assert "moved 10 of 10 layers" in capsys.readouterr().err


def test_t5_reads_the_type_of_a_quantized_weight(libraries, tmp_path):
    config = transformers.T5Config(vocab_size=32, d_model=128, d_ff=128, d_kv=64, num_heads=2, num_layers=1)
    write_block_fp8(transformers.T5EncoderModel(config).bfloat16(), tmp_path, ".wo.weight")
    model = transformers.T5EncoderModel.from_pretrained(tmp_path)
    expected = model(TOKENS).last_hidden_state
    subtile.torch.accelerate(model, libraries["gfx950"], checkpoint=tmp_path, report=(said := []).append)
    assert "moved 6 of 6" in said[0] and "only where" not in said[0]
    assert isinstance(model.encoder.block[0].layer[1].DenseReluDense.wo, QuantizedLinear)
    for each in (model, torch.compile(model, fullgraph=True, backend="aot_eager")):
        assert error(each(TOKENS).last_hidden_state, expected) < 0.05


def test_a_saved_gptq_model_is_not_converted_twice(libraries, tmp_path):
    pytest.importorskip("gptqmodel"), pytest.importorskip("optimum")
    state, config = (
        (model := llama()).state_dict(),
        transformers.GPTQConfig(bits=4, sym=False, backend="torch"),
    )
    for name in [name for name in state if name.endswith("_proj.weight")]:
        (features, k), layer = state.pop(name).shape, name.removesuffix("weight")
        state[f"{layer}qweight"] = torch.randint(-(2**31), 2**31, (k // 8, features), dtype=torch.int32)
        state[f"{layer}qzeros"] = torch.full((k // 128, features // 8), 0x67676767, dtype=torch.int32)
        state[f"{layer}scales"] = torch.full((k // 128, features), 2.0**-8).half()
        state[f"{layer}g_idx"] = torch.arange(k, dtype=torch.int32) // 128
    model.config.quantization_config = config
    model.save_pretrained(tmp_path / "in", state_dict=state)
    options = {"device_map": "cpu", "quantization_config": config}
    with torch.compiler.set_stance("force_eager"):  # GPTQModel would compile its layers
        expected = (model := load(tmp_path / "in", **options))(TOKENS).logits
        subtile.torch.accelerate(model, libraries["gfx950"]).save_pretrained(tmp_path / "out")
        assert isinstance(model.model.layers[0].mlp.up_proj, QuantizedLinear)
        for each in (model, load(tmp_path / "out", **options)):
            assert error(each(TOKENS).logits, expected) < 0.02


def test_an_edit_that_leaves_no_trace_of_the_checkpoint_is_kept(libraries, tmp_path):
    write_block_fp8(llama(), tmp_path, "down_proj.weight")
    layer = (model := load(tmp_path)).model.layers[0].mlp.down_proj
    expected = torch.nn.init.normal_(layer.weight).clone()
    subtile.torch.accelerate(model, libraries["gfx950"], checkpoint=tmp_path)
    assert torch.equal(layer.weight, expected)
