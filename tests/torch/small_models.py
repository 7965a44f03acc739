"""Small models of transformers, with random weights."""

import pytest
import torch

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


def build(name, dtype=torch.bfloat16, **changes):
    torch.manual_seed(0)
    kind = getattr(transformers, MODELS[name][0])
    model = kind(kind.config_class(**MODELS[name][1] | changes)).to(dtype).eval()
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
