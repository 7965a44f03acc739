"""Small models of transformers, on kernels made on demand, against themselves in PyTorch."""

import copy
import pickle

import pytest
import torch
from safetensors.torch import load_file
from torch.utils._python_dispatch import TorchDispatchMode

import subtile
from subtile.runtime.linear import request
from tests.torch.quantizing import write_block_fp8_experts, write_compressed
from tests.torch.small_models import MODELS, build, error, logits

pytestmark = pytest.mark.slow
transformers = pytest.importorskip("transformers")


@pytest.fixture(scope="module", autouse=True)
def one_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SUBTILE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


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


@pytest.mark.parametrize(("name", "is_packed"), [("mixtral", False), ("qwen3_moe", False), ("mixtral", True)])
@pytest.mark.judge
@torch.no_grad()
def test_an_fp8_block_of_experts_has_no_operator_of_pytorchs(
    tmp_path, launches, monkeypatch, name, is_packed
):
    """Mixtral's checkpoint has other names than its model, and each has a layer for each expert."""
    from transformers.integrations.finegrained_fp8 import replace_with_fp8_linear

    in_epilogue = name == "qwen3_moe"  # the speed model chooses by size where the middle result is quantized
    monkeypatch.setattr(request, "quantizer_microseconds", lambda *given: 1e6 if in_epilogue else -1e6)
    write_block_fp8_experts(build(name), tmp_path)
    config = transformers.FineGrainedFP8Config(dequantize=True)
    model = transformers.AutoModelForCausalLM.from_pretrained(tmp_path, quantization_config=config)
    block, x = model.model.layers[0].mlp, torch.randn(1, 7, 128).bfloat16()
    expected, state = block(x), copy.deepcopy(model.state_dict())
    if is_packed:  # as transformers loads it on a GPU
        replace_with_fp8_linear(model, ["lm_head"], transformers.FineGrainedFP8Config())
        stored = load_file(tmp_path / "model.safetensors")
        for key, _ in list(block.experts.named_parameters()):
            suffix, parts = key.partition("_proj")[2], ("w2",) if "down" in key else ("w1", "w3")
            prefix = "model.layers.0.block_sparse_moe.experts"
            experts = [
                torch.cat([stored[f"{prefix}.{e}.{part}.weight{suffix}"] for part in parts]) for e in range(4)
            ]
            setattr(block.experts, key, torch.nn.Parameter(torch.stack(experts), False))
    subtile.torch.accelerate(
        block if is_packed else model,
        target="gfx950",
        checkpoint=None if is_packed else tmp_path,
        strict=True,
    )
    assert error(block(x), expected) < 0.06
    _, factors, choices = block.gate(x)
    launches.clear()
    with Operators() as seen:
        block.experts(x[0], choices, factors)
    assert len(launches) == 6 - in_epilogue
    steps = "sort_tokens quantize quantized_experts grouped_linear weighted_sum"
    assert seen.names == [f"subtile.{step}" for step in steps.split()]
    assert error(torch.compile(block, fullgraph=True, backend="aot_eager")(x), expected) < 0.06
    assert torch.equal(pickle.loads(pickle.dumps(block))(x), block(x))
    if not is_packed:
        torch.testing.assert_close(model.state_dict(), state)
        torch.testing.assert_close(subtile.torch.restore(block)(x), expected)
