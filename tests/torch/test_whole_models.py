"""Small models of transformers, on kernels made on demand, against themselves in PyTorch."""

import copy
import pickle

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import subtile
from tests.torch.quantizing import write_compressed

pytestmark = pytest.mark.slow
transformers = pytest.importorskip("transformers")
TOKENS = torch.arange(3, 9).view(2, 3)
SIZES = {"vocab_size": 64, "hidden_size": 128, "intermediate_size": 128, "num_hidden_layers": 1}
SIZES |= {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 32, "initializer_range": 0.1}
EXPERTS = SIZES | {"num_local_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 128}
LATENT = {
    "q_lora_rank": 32,
    "kv_lora_rank": 32,
    "qk_nope_head_dim": 16,
    "qk_rope_head_dim": 32,
    "v_head_dim": 32,
}
SIDES = {f"{side}_{key}": x for side in ("encoder", "decoder") for key, x in (("layers", 1), ("ffn_dim", 64))}
# The class, its config, and the GEMM launches of a forward pass, which include the head's.
MODELS = {
    "llama": ("LlamaForCausalLM", SIZES, 5),
    "mixtral": ("MixtralForCausalLM", EXPERTS, 6),
    "qwen3_moe": ("Qwen3MoeForCausalLM", EXPERTS, 6),
    "deepseek_v3": (
        "DeepseekV3ForCausalLM",
        EXPERTS
        | LATENT
        | {"first_k_dense_replace": 0, "n_group": 1, "topk_group": 1, "num_key_value_heads": 4},
        10,
    ),
    "gpt_oss": ("GptOssForCausalLM", EXPERTS, 6),
    "gpt2": ("GPT2LMHeadModel", {"vocab_size": 64, "n_embd": 64, "n_layer": 1, "n_head": 2}, 5),
    "t5": (
        "T5ForConditionalGeneration",
        {
            "vocab_size": 64,
            "d_model": 64,
            "d_ff": 64,
            "d_kv": 16,
            "num_layers": 1,
            "feed_forward_proj": "gated-gelu",
        },
        12,
    ),
    "whisper": (
        "WhisperForConditionalGeneration",
        SIDES | {"vocab_size": 64, "d_model": 48, "max_source_positions": 4, "pad_token_id": 0},
        12,
    ),
}


@pytest.fixture(scope="module", autouse=True)
def one_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SUBTILE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


def build(name, dtype=torch.bfloat16):
    torch.manual_seed(0)
    kind = getattr(transformers, MODELS[name][0])
    model = kind(kind.config_class(**MODELS[name][1])).to(dtype).eval()
    for key, bias in model.named_parameters():
        if key.endswith("bias"):
            torch.nn.init.normal_(bias, std=0.1)
    return model


def logits(model):
    if not model.config.is_encoder_decoder:
        return model(TOKENS, use_cache=False).logits
    sound = torch.linspace(-9, 9, 1280).view(2, 80, 8).sin().to(model.dtype)
    return model(sound if model.config.model_type == "whisper" else TOKENS, decoder_input_ids=TOKENS).logits


def error(found, expected):
    return ((found.float() - expected.float()).norm() / expected.float().norm()).item()


class Operators(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        self.names += [str(operator.overloadpacket)] * (not operator.is_view)
        return operator(*arguments, **keywords or {})

    @property
    def products(self):
        """List PyTorch's own products of two matrices, and any of experts."""
        return [x for x in self.names if x in ("aten.mm", "aten.addmm", "aten.linear", "aten._grouped_mm")]


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.judge
@torch.no_grad()
def test_every_weight_moves_and_the_logits_are_pytorchs(launches, name):
    model, said = build(name), []
    exact = logits(copy.deepcopy(model).float())
    allowed = 2 * error(before := logits(model), exact)
    subtile.torch.accelerate(model, target="gfx950", strict=True, report=said.append)
    assert "with 100% of the GEMM weights" in said[0] and "not fused" not in said[0]
    assert error(found := logits(model), exact) < allowed
    launches.clear()  # of the verifier's
    with Operators() as seen:
        assert torch.equal(logits(model), found)
    assert not seen.products and sum(x.startswith("gemm") for x in launches) == MODELS[name][2]
    assert torch.equal(logits(pickle.loads(pickle.dumps(model))), found)
    assert torch.equal(logits(subtile.torch.restore(model)), before)


@pytest.mark.parametrize("name", ["llama", "gpt_oss", "gpt2"])
def test_training_uses_no_product_of_pytorchs(name):
    theirs = build(name, torch.float32)
    ours = subtile.torch.accelerate(copy.deepcopy(theirs), target="gfx950")
    logits(theirs).square().mean().backward()
    with Operators() as seen:
        logits(ours).square().mean().backward()
    assert not seen.products
    assert (
        max(error(x.grad, y.grad) for x, y in zip(ours.parameters(), theirs.parameters(), strict=True)) < 1e-3
    )


@pytest.mark.parametrize("name", ["llama", "mixtral", "t5"])
@torch.no_grad()
def test_a_compiled_model_has_the_same_launches(launches, name):
    model = subtile.torch.accelerate(build(name), target="gfx950")
    expected = logits(model)
    launches.clear()
    assert error(logits(torch.compile(model, fullgraph=True, backend="aot_eager")), expected) < 0.01
    assert sum(x.startswith("gemm") for x in launches) == MODELS[name][2]


@pytest.mark.parametrize("scheme", ["W4A16", "MXFP4A16", "FP8_DYNAMIC"])
@torch.no_grad()
def test_a_quantized_llama_block_is_four_launches_and_can_be_restored(launches, tmp_path, scheme):
    write_compressed(build("llama"), tmp_path, {scheme: ["Linear"]})
    theirs, ours = (transformers.AutoModelForCausalLM.from_pretrained(tmp_path) for _ in range(2))
    expected, apart = logits(theirs), logits(subtile.torch.accelerate(ours, target="gfx950", fuse=False))
    found = logits(subtile.torch.accelerate(ours, target="gfx950"))
    assert error(found, apart) < 0.03 and error(found, expected) < (0.1 if "FP8" in scheme else 0.02)
    launches.clear()
    assert torch.equal(logits(ours), found) and sum(x.startswith("gemm") for x in launches) == 5
    assert torch.equal(logits(subtile.torch.restore(ours)), expected)
