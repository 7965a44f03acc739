"""A model's config gives the GEMMs that transformers runs, in the formats that `accelerate` asks for."""

import json
import re
import socket
import sys
from itertools import combinations

import pytest

from subtile.base.errors import SubtileError
from subtile.cli import main
from subtile.tune.workload.model_config import ModelOptions
from subtile.tune.workload.reading import read_workload

torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")

from safetensors.torch import save_file  # noqa: E402

import subtile.torch  # noqa: E402
from tests.tune.architectures import ARCHITECTURES, TOKENS, real_model, recorded, tiny_config  # noqa: E402

LLAMA = {"model_type": "llama", "hidden_size": 4096, "intermediate_size": 14336, "num_attention_heads": 32}
LLAMA |= {"num_key_value_heads": 8, "vocab_size": 128256, "torch_dtype": "bfloat16", "num_hidden_layers": 2}
BLOCK_FP8 = {"quant_method": "fp8", "weight_block_size": [128, 128]}
INT8 = {"num_bits": 8, "type": "int", "strategy": "channel"}
QUICK = ("gpt_oss", "qwen3_5_text", "gemma3")


def mostly_slow(*values):
    return pytest.param(*values, marks=[pytest.mark.slow] * (values[0] not in QUICK))


@pytest.fixture
def read(tmp_path):
    def run(config, element=None, ranks=1, target="gfx950"):
        """Give each layer's call, by its name without the model's and the block's."""
        (tmp_path / "config.json").write_text(json.dumps(config, indent=2), encoding="utf-8-sig")
        run.workload = read_workload(
            tmp_path / "config.json", element, ModelOptions([target], [TOKENS], ranks)
        )
        calls = run.workload.calls.items()
        return {name.rpartition("*.")[2]: call for call, tally in calls for name in tally.layers}

    return run


def compressed(inputs=None, ignore=("lm_head",), **weights):
    group = {"targets": ["Linear"], "weights": weights, "input_activations": inputs}
    return {"quant_method": "compressed-tensors", "config_groups": {"0": group}, "ignore": list(ignore)}


@pytest.mark.parametrize("kind", list(map(mostly_slow, ARCHITECTURES)))
def test_the_shapes_are_those_that_a_forward_pass_multiplies(read, kind):
    read(config := tiny_config(kind))
    assert not read.workload.unserved
    products = recorded(real_model(config))
    alone, fused = set(), set()
    for call, tally in read.workload.calls.items():
        for name in tally.layers:
            (fused if "+" in name else alone).add((call.size[0], call.size[2], call.batch))
    assert alone == {key[1:] for key in products.columns}
    assert fused <= {
        (sum(outputs), inputs, 1)
        for (_, inputs), readers in products.outputs_by_input.items()
        for count in (2, 3)
        for outputs in combinations(readers.values(), count)
    }
    routed = {call.size[1] for call in read.workload.calls if call.batch > 1}
    if kind != "llama4_text":  # where transformers multiplies every token by every expert
        assert routed == {columns for key, columns in products.columns.items() if key[3] > 1}


@pytest.mark.parametrize(
    ("kind", "method"),
    [
        mostly_slow(kind, method)
        for kind in ARCHITECTURES
        for method in ("fp8", "compressed-tensors")
        if (kind, method) != ("gpt_oss", "fp8")  # transformers has no fp8 experts with a bias
    ],
)
def test_the_quantized_layers_are_those_that_transformers_converts(read, kind, method):
    if method == "fp8":
        settings = {"quant_method": "fp8", "weight_block_size": None, "modules_to_not_convert": ["o_proj"]}
    else:
        pytest.importorskip("compressed_tensors")
        settings = compressed(INT8 | {"strategy": "token", "dynamic": True}, ["re:.*_proj$"], **INT8)
    with torch.device("meta"):
        model = real_model(config := tiny_config(kind))
    quantizer = transformers.quantizers.AutoHfQuantizer.from_config(dict(settings), pre_quantized=True)
    quantizer.use_fp8_kernel = False  # which it decides by the GPU
    quantizer.preprocess_model(model)
    converted = {
        re.sub(r"\b\d+\b", "*", name)
        for name, module in model.named_modules()
        if type(module).__name__.startswith("FP8") or hasattr(module, "quantization_scheme")
    }
    read(config | {"dtype": "bfloat16", "quantization_config": settings})
    assert converted == {
        name.rpartition(".")[0] if call.batch > 1 else name
        for call, tally in read.workload.calls.items()
        for name in tally.layers
        if "8" in dict(call.keys)["a"] and "+" not in name
    }


@pytest.mark.parametrize(
    ("ranks", "shapes"),
    [
        (1, [(6144, 4096), (4096, 4096), (28672, 4096), (4096, 14336), (128256, 4096)]),
        (4, [(1536, 4096), (4096, 1024), (7168, 4096), (4096, 3584), (32064, 4096)]),
        (16, [(512, 4096), (4096, 256), (1792, 4096), (4096, 896), (8016, 4096)]),
    ],
)
def test_ranks_divide_outputs_then_inputs_and_copy_key_heads(read, ranks, shapes):
    calls = read(LLAMA, ranks=ranks)
    names = "self_attn.q_proj+k_proj+v_proj self_attn.o_proj mlp.gate_proj+up_proj mlp.down_proj lm_head"
    assert [calls[name].size for name in names.split()] == [(m, TOKENS, k) for m, k in shapes]


def test_ranks_also_divide_the_layers_for_which_transformers_has_no_plan(read):
    calls = read(LLAMA | {"model_type": "mixtral", "num_local_experts": 8, "num_experts_per_tok": 2}, ranks=2)
    assert [(x.size, x.batch) for x in calls.values() if x.batch > 1] == [
        ((14336, 14, 4096), 8),
        ((4096, 14, 7168), 8),
    ]
    calls = read({"model_type": "gpt2", "n_layer": 1}, ranks=2)
    assert [calls[name].size[::2] for name in ("attn.c_attn", "mlp.c_proj")] == [(1152, 768), (768, 1536)]
    assert dict(calls["attn.c_attn"].keys)["bias"] == "f32"


@pytest.mark.parametrize(
    ("quantization", "element", "expected"),
    [
        (None, None, ("bf16", "bf16", "none")),
        (None, "mxfp4", ("mxfp4", "mxfp4", "none")),
        ({"quant_method": "awq"}, "bf16", ("bf16", "bf16", "none")),
        ({"quant_method": "fp8"}, None, ("fp8", "fp8", "vector")),
        ({"quant_method": "fbgemm_fp8"}, None, ("fp8", "fp8", "vector")),
        (BLOCK_FP8, None, ("fp8", "fp8", "block")),
        ({"quant_method": "awq", "bits": 4, "group_size": 128}, None, ("u4", "bf16", "none")),
        ({"quant_method": "gptq", "bits": 4, "group_size": 32}, None, ("u4", "bf16", "none")),
        (
            compressed(type="float", num_bits=4, strategy="group", group_size=32),
            None,
            ("mxfp4", "bf16", "none"),
        ),
    ],
)
def test_quantization_reaches_all_but_the_head(read, quantization, element, expected):
    calls = read(LLAMA | {"quantization_config": quantization}, element)
    types = {name: tuple(map(dict(call.keys).get, ("a", "b", "scale"))) for name, call in calls.items()}
    assert types.pop("lm_head") == ("bf16", "bf16", "none")
    assert len(types) == 9 and set(types.values()) == {expected}


@pytest.mark.slow
@pytest.mark.parametrize("target", ["gfx942", "gfx950"])
def test_accelerate_moves_every_layer_to_a_library_tuned_from_the_config(tmp_path, monkeypatch, target):
    """The attention has biases, and the MLP is block-scaled fp8."""
    monkeypatch.chdir(tmp_path)
    model = real_model(config := tiny_config("qwen2")).bfloat16()
    tensors = {}
    for name, w in model.named_parameters():
        if ".mlp." in name:
            w.data = w.data.to(torch.float8_e4m3fn).bfloat16()  # as loading the checkpoint leaves it
            scales = torch.ones(w.shape[0] // 128, w.shape[1] // 128)
            tensors |= {name: w.detach().to(torch.float8_e4m3fn), f"{name}_scale_inv": scales}
    save_file(tensors, "model.safetensors")
    settings = BLOCK_FP8 | {"modules_to_not_convert": ["lm_head", r".*self_attn"]}
    (tmp_path / "config.json").write_text(
        json.dumps(config | {"dtype": "bfloat16", "quantization_config": settings})
    )
    (tmp_path / "specs").mkdir()
    assert (
        main(["tune", "--sizes", "config.json", "--tokens", "4", "--target", target, "-o", "specs/m.yaml"])
        == 0
    )
    assert main(["build", "-j1"]) == 0
    said = []
    subtile.torch.accelerate(model, subtile.Library.open("out/lib"), checkpoint=".", report=said.append)
    assert "moved 29 of 29" in said[0] and "block fp8" in said[0], said[0]


def test_only_gpt_osss_experts_are_mxfp4(read):
    calls = read(tiny_config("gpt_oss") | {"quantization_config": {"quant_method": "mxfp4"}})
    types = {name: dict(call.keys)["a"] for name, call in calls.items()}
    assert {name: a for name, a in types.items() if a != "bf16"} == dict.fromkeys(
        ["mlp.experts.gate_up_proj", "mlp.experts.down_proj"], "mxfp4"
    )


@pytest.mark.parametrize(
    ("keys", "words", "reason"),
    [
        ({"quantization_config": {"quant_method": "hqq"}}, [], "quantized by hqq"),
        ({}, ["--tp", "7"], "32 heads do not divide among 7 ranks"),
    ],
)
def test_what_is_not_served_is_listed_and_fails_the_command(tmp_path, capsys, keys, words, reason):
    (path := tmp_path / "config.json").write_text(json.dumps(LLAMA | keys))
    assert main(["tune", "--sizes", str(path), "--tokens", "1", "--target", "gfx950", *words]) == 1
    spec, said = capsys.readouterr()
    assert re.search(rf"not tuned: .*\(model.layers.\*.self_attn.q_proj, .*{reason}", said)
    assert "x1x4096" in spec  # the head is still tuned


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"d_model": 512}, "no `model_type`"),
        (LLAMA | {"model_type": "new"}, "no model type 'new'"),
        (LLAMA | {"hidden_size": [1]}, "cannot build this llama"),
        (LLAMA | {"num_hidden_layers": 10**9}, "over the limit"),
        (LLAMA | {"torch_dtype": "float64"}, "`dtype` is f64"),
        (LLAMA | {"quantization_config": {"ignore": 1}}, "quantization_config"),
    ],
)
def test_a_config_that_we_cannot_read_is_refused(read, config, message):
    with pytest.raises(SubtileError, match=f"config.json: .*{message}"):
        read(config)


def test_a_config_runs_no_code_of_its_own_and_opens_no_socket(read, tmp_path, monkeypatch):
    attempts = []
    for name in ("getaddrinfo", "create_connection"):
        monkeypatch.setattr(socket, name, lambda *args, **_: attempts.append(args) or 1 / 0)
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    own = {"auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}, "_name_or_path": str(tmp_path)}
    assert read(LLAMA | own | {"_attn_implementation": "someone/kernel"}) == read(LLAMA)
    with pytest.raises(SubtileError, match="never run"):
        read(own | {"model_type": "own"})
    with pytest.raises(SubtileError, match="cannot build"):
        read({"model_type": "edgetam"})  # whose default backbone is a config on the Hub
    assert read({"model_type": "gpt_neo"})  # whose module looks for kernels on the Hub
    assert not attempts and not (tmp_path / "ran").exists()


def test_without_the_extra_the_message_says_what_to_install(read, monkeypatch):
    for name in ("problems", "meta"):
        monkeypatch.delitem(sys.modules, f"subtile.tune.models.{name}", raising=False)
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(SubtileError, match=re.escape("pip install 'subtile[torch]'")):
        read(LLAMA)
