"""A model's config gives the layers that its weights have."""

import json
import re
from collections import Counter

import pytest

from subtile.base.errors import SubtileError
from subtile.tune.workload import read_workload
from subtile.tune.workload.model_config import FAMILIES, Model

LLAMA = {"model_type": "llama", "hidden_size": 4096, "intermediate_size": 14336, "num_attention_heads": 32}
LLAMA |= {"num_key_value_heads": 8, "vocab_size": 128256, "torch_dtype": "bfloat16"}
INT8 = {"num_bits": 8, "type": "int"}


@pytest.fixture
def read(tmp_path):
    def run(config, element=None, ranks=1):
        (tmp_path / "config.json").write_text(json.dumps(config, indent=2), encoding="utf-8-sig")
        run.workload = read_workload(tmp_path / "config.json", element, [7], ranks)
        return {call.size: dict(call.keys) for call in run.workload.calls}

    return run


@pytest.mark.parametrize(
    ("ranks", "shapes"),
    [
        (1, [(6144, 4096), (4096, 4096), (28672, 4096), (4096, 14336), (128256, 4096)]),
        (4, [(1536, 4096), (4096, 1024), (7168, 4096), (4096, 3584), (32064, 4096)]),
        (16, [(512, 4096), (4096, 256), (1792, 4096), (4096, 896), (8016, 4096)]),
    ],
)
def test_ranks_divide_outputs_then_inputs_and_copy_key_heads(read, ranks, shapes):
    assert list(read(LLAMA, ranks=ranks)) == [(outputs, 7, inputs) for outputs, inputs in shapes]
    assert list(read({"text_config": LLAMA, "model_type": "llava"}, ranks=ranks)) == list(
        read(LLAMA, ranks=ranks)
    )


@pytest.mark.parametrize(
    ("quantization", "element", "expected"),
    [
        (None, None, ("bf16", "none")),
        (None, "mxfp4", ("mxfp4", "none")),
        ({"quant_method": "fp8"}, None, ("native fp8", "scalar")),
        ({"quant_method": "fp8", "weight_block_size": [128, 128]}, None, ("native fp8", "block")),
        ({"quant_method": "awq"}, "bf16", ("bf16", "none")),
        (
            {
                "quant_method": "compressed-tensors",
                "config_groups": {
                    "0": {"weights": INT8 | {"strategy": "channel"}, "input_activations": INT8}
                },
            },
            None,
            ("i8", "vector"),
        ),
    ],
)
def test_quantization_reaches_all_but_the_head(read, quantization, element, expected):
    *layers, head = read(LLAMA | {"quantization_config": quantization}, element).values()
    assert {(keys["a"], keys["scale"], keys["d"], keys["layout"]) for keys in layers} == {
        (*expected, "bf16", "TN")
    }
    assert (head["a"], head["scale"]) == ("bf16", "none")


def compressed(inputs=None, **weights):
    group = {"weights": weights, "input_activations": inputs}
    return {"quant_method": "compressed-tensors", "config_groups": {"0": group}}


@pytest.mark.parametrize(
    ("quantization", "expected"),
    [
        ({"quant_method": "awq", "bits": 4, "group_size": 128}, ("u4", "none")),
        ({"quant_method": "gptq", "bits": 4, "group_size": 32}, ("u4", "none")),
        (compressed(type="int", num_bits=4, strategy="group", group_size=64), ("u4", "none")),
        (compressed(type="float", num_bits=4, strategy="group", group_size=32), ("mxfp4", "none")),
        (compressed(type="float", num_bits=8, strategy="channel"), ("fp8", "vector")),
        ({"quant_method": "gptq", "bits": 3, "group_size": 128}, None),
        ({"quant_method": "gptq", "bits": 4, "group_size": -1}, None),
        ({"quant_method": "fp8", "weight_block_size": [64, 64]}, None),
        (compressed(type="float", num_bits=4, strategy="tensor_group", group_size=16), None),
        (compressed(INT8, type="int", num_bits=4, strategy="group", group_size=64), None),
    ],
)
def test_weights_that_alone_are_quantized_meet_the_models_own_type(read, quantization, expected):
    *layers, _ = read(LLAMA | {"quantization_config": quantization}).values()
    assert [(keys["a"], keys["scale"], keys["b"]) for keys in layers] == (
        [(*expected, "bf16")] * 4 if expected else []
    )


def test_routed_experts_are_one_grouped_gemm_for_each_projection(read):
    read(LLAMA | {"model_type": "mixtral", "num_local_experts": 8, "num_experts_per_tok": 2}, ranks=2)
    grouped = [(x.size, x.batch) for x in read.workload.calls if dict(x.keys)["grouped"] == "experts"]
    assert grouped == [((14336, 14, 4096), 8), ((4096, 14, 7168), 8)]


def test_what_is_left_out_or_assumed_is_said(read):
    assert len(read(LLAMA | {"quantization_config": {"quant_method": "awq"}})) == 1
    assert [tally.rows for tally in read.workload.unserved.values()] == [4]
    assert (8, 7, 4096) in read(LLAMA | {"model_type": "new", "num_local_experts": 8})
    assert "num_experts_per_tok" in min(read.workload.unserved)
    assert "'new'" in read.workload.notes[0]


@pytest.mark.parametrize(
    ("config", "ranks", "message"),
    [
        ({"d_model": 512}, 1, "no `hidden_size`"),
        (LLAMA, 3, "the number of heads, 32, does not divide among 3 ranks"),
        (LLAMA | {"hidden_size": [1]}, 1, "`hidden_size` is not a whole number"),
        (LLAMA | {"torch_dtype": "float128"}, 1, "no type 'float128'"),
    ],
)
def test_a_config_that_we_cannot_read_is_refused(read, config, ranks, message):
    with pytest.raises(SubtileError, match=f"config.json: .*{message}"):
        read(config, ranks=ranks)


_FUSED = r"(q_proj|k_proj|v_proj|query|key|value|q_a_proj|kv_a_proj_with_mqa)$|(gate|up)_proj$"


@pytest.mark.slow
@pytest.mark.parametrize("kind", FAMILIES)
def test_the_layers_are_those_that_transformers_builds(kind):
    transformers, torch = pytest.importorskip("transformers"), pytest.importorskip("torch")
    config = transformers.AutoConfig.for_model(kind)
    with torch.device("meta"):
        model = transformers.AutoModel.from_config(config)
    outputs = Counter()
    for name, module in model.named_modules():
        weight = getattr(module, "weight", None)
        is_layer = re.search(r"\.\d+\.", name) and weight is not None and weight.dim() == 2
        if is_layer and not re.search(r"\.experts\.|shared_expert_gate", name):
            rows, inputs = weight.shape[:: -1 if type(module).__name__ == "Conv1D" else 1]
            outputs[re.sub(_FUSED, "", name), inputs, getattr(module, "bias", None) is not None] += rows
    theirs = {(rows, inputs, has_bias) for (_, inputs, has_bias), rows in outputs.items()}
    layers = Model(json.loads(config.to_json_string(use_diff=False)), 1).layers()
    assert {layer[1:4] for layer in layers if layer.name != "head"} == theirs
