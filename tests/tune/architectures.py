"""Tiny configs of many architectures, and the weight GEMMs that a real forward pass of each makes."""

from collections import defaultdict

import torch
import transformers
from torch.utils._python_dispatch import TorchDispatchMode

TOKENS = 7
# Each width is unlike the others, so that no mistake gives the right shape.
_SMALL = {
    256: "hidden_size d_model n_embd word_embed_proj_dim out_hidden_size vision_output_dim lru_width",
    384: "intermediate_size ffn_dim d_ff encoder_ffn_dim decoder_ffn_dim n_inner ffn_hidden_size",
    640: "intermediate_size_mlp moe_shared_expert_intermediate_size shared_expert_intermediate_size",
    896: "moe_intermediate_size",
    4: "num_hidden_layers num_layers n_layer encoder_layers decoder_layers num_decoder_layers depth "
    "num_attention_heads num_heads n_head encoder_attention_heads decoder_attention_heads",
    2: "num_key_value_heads num_experts_per_tok top_k_experts first_k_dense_replace",
    6: "num_experts num_local_experts n_routed_experts",
    1: "n_group topk_group pad_token_id bos_token_id eos_token_id decoder_start_token_id",
    32: "head_dim d_kv",
    500: "vocab_size vocab_size_per_layer_input",
    56: "image_size",
    14: "patch_size",
}
_MAMBA = {"mamba_n_heads": 8, "mamba_d_head": 64, "mamba_d_state": 8, "mamba_chunk_size": 8}
_LATENT = {"num_key_value_heads": 4, "q_lora_rank": 128, "kv_lora_rank": 384, "head_dim": 64}
_DELTA = {"linear_num_key_heads": 2, "linear_num_value_heads": 6}
DENSE = "llama mistral qwen2 qwen3 phi3 phi gemma2 granite olmo2 smollm3 cohere2 starcoder2 gpt2 gpt_neox opt"
ARCHITECTURES = {
    **{kind: {} for kind in DENSE.split()},
    **{kind: {} for kind in ("falcon", "bloom", "bert", "t5", "whisper")},
    # Mixtures of experts
    **{kind: {} for kind in ("mixtral", "qwen2_moe", "qwen3_moe", "olmoe", "gpt_oss", "glm4_moe", "phimoe")},
    "granitemoe": {},
    "deepseek_v2": _LATENT,
    "deepseek_v3": _LATENT,
    "llama4_text": {"interleave_moe_layer_step": 2},
    "gemma4_text": {
        "enable_moe_block": True,
        "num_experts": 6,
        "top_k_experts": 2,
        "moe_intermediate_size": 896,
    },
    # Hybrids
    "qwen3_next": _DELTA,
    "qwen3_5_text": _DELTA,
    "nemotron_h": {
        "hybrid_override_pattern": "M*E-",
        "hidden_act": "relu2",
        "mamba_num_heads": 8,
        "ssm_state_size": 8,
        "chunk_size": 8,
    },
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1, "use_mamba_kernels": False},
    "bamba": _MAMBA | {"attn_layer_indices": [1]},
    "lfm2": {"full_attn_idxs": [1]},
    "mamba": {"intermediate_size": 512},
    # With images
    "gemma3": {"mm_tokens_per_image": 4},
    "llava": {},
    "mistral3": {},
    "paligemma": {"projection_dim": 256},
    "qwen2_5_vl": {},
    "qwen3_vl_moe": {},
}


def tiny_config(kind):
    """Give only the keys that differ from the defaults, as many real configs do."""

    def shrunk(defaults):
        keys = {key: size for size, names in _SMALL.items() for key in names.split() if key in vars(defaults)}
        keys |= {key: shrunk(x) for key in defaults.sub_configs if (x := getattr(defaults, key, None))}
        if "vl" in defaults.model_type and "text" in defaults.model_type:
            keys["rope_parameters"] = {
                "rope_type": "default",
                "rope_theta": 1e4,
                "mrope_section": [8, 12, 12],
            }
        if defaults.model_type == "pixtral":
            keys["head_dim"] = 64
        if hasattr(defaults, "deepstack_visual_indexes"):
            keys["deepstack_visual_indexes"] = [1]
        return keys | {"model_type": defaults.model_type}

    return shrunk(transformers.AutoConfig.for_model(kind)) | ARCHITECTURES[kind]


def real_model(document):
    config = transformers.CONFIG_MAPPING[document["model_type"]].from_dict(document)
    auto = transformers.AutoModelForCausalLM
    if "vision_config" in document:
        auto = transformers.AutoModelForImageTextToText
    elif config.is_encoder_decoder:
        is_speech = config.model_type == "whisper"
        auto = transformers.AutoModelForSpeechSeq2Seq if is_speech else transformers.AutoModelForSeq2SeqLM
    return auto.from_config(config, attn_implementation="eager", experts_implementation="eager").eval()


class Products(TorchDispatchMode):
    """Records each matrix product of which one operand is a parameter's memory."""

    def __init__(self, model):
        super().__init__()
        self._parameters = {x.untyped_storage().data_ptr(): x for x in model.parameters()}
        self.columns = defaultdict(int)  # by the parameter's address, outputs, inputs and batch
        self.outputs_by_input = defaultdict(dict)
        self._inputs = []  # kept, so that no address is used twice

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function.overloadpacket.__name__ in ("mm", "addmm", "bmm", "baddbmm"):
            for w, x in (args[-2:][::-1], [each.mT for each in args[-2:]]):
                if (own := self._parameters.get(address := w.untyped_storage().data_ptr())) is not None:
                    inputs, outputs = w.shape[-2:]
                    self.columns[address, outputs, inputs, len(own) if own.ndim == 3 else 1] += (
                        x.numel() // inputs
                    )
                    self.outputs_by_input[x.data_ptr(), inputs][address] = outputs
                    self._inputs.append(x)
        return function(*args, **(kwargs or {}))


def recorded(model):
    config, ids = model.config, torch.arange(2, 2 + TOKENS)[None]
    inputs = {"input_ids": ids}
    if config.model_type == "whisper":
        inputs = {"input_features": torch.zeros(1, config.num_mel_bins, 2 * config.max_source_positions)}
    if config.is_encoder_decoder:
        inputs["decoder_input_ids"] = ids
    with torch.no_grad(), Products(model) as products:
        model(**inputs, use_cache=False)
        if "qwen" in config.model_type and hasattr(config, "vision_config"):
            model.get_image_features(torch.zeros(4, 3 * 2 * 14 * 14), torch.tensor([[1, 2, 2]]))
        elif hasattr(config, "vision_config"):
            sizes = {"image_sizes": torch.tensor([[56, 56]])} if config.model_type == "mistral3" else {}
            model.get_image_features(torch.zeros(1, 3, 56, 56), **sizes)
    return products
