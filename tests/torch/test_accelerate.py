import copy
import gc
import json
import pickle

import numpy as np
import pytest
import torch
from torch import nn

import subtile
from subtile import emulator
from tests.runtime.torch_gpu import on_gpu, use_stream


def whole_numbers(*shape):
    return torch.randint(-2, 3, shape, generator=torch.Generator().manual_seed(sum(shape))).half()


def network():
    model = nn.Sequential(nn.Linear(32, 8), nn.ReLU(), nn.Linear(8, 6, bias=False)).half()
    model.load_state_dict({name: whole_numbers(*x.shape) for name, x in model.state_dict().items()})
    return model


@pytest.fixture
def launches(monkeypatch):
    kernels, launch = [], emulator.launch
    monkeypatch.setattr(emulator, "launch", lambda *x, **keys: kernels.append(x[1]) or launch(*x, **keys))
    return kernels


def test_values_gradients_and_parameters_are_the_models_own(lib, launches):
    original, x = network(), whole_numbers(2, 3, 32)
    model = copy.deepcopy(original)
    weight = model[0].weight
    assert subtile.torch.accelerate(model, lib) is model and model[0].weight is weight and not launches
    assert torch.equal(model(x), original(x)) and len(launches) == 2
    for each in (model, original):
        each(x).sum().backward()
    for ours, theirs in zip(model.parameters(), original.parameters(), strict=True):
        assert torch.equal(ours.grad, theirs.grad)
    twin = copy.deepcopy(model)
    twin.load_state_dict({name: -x for name, x in original.state_dict().items()})
    assert torch.equal(twin[0](x), -model[0](x))
    with pytest.raises(subtile.SubtileError, match="save its state_dict"):
        pickle.dumps(model)


def test_it_says_what_moved_and_why_the_rest_did_not(lib, capsys):
    class Doubled(nn.Linear):
        def forward(self, x):
            return 2 * super().forward(x)

    model = nn.ModuleDict({"blocks": network(), "wide": nn.Linear(4, 4), "own": Doubled(4, 4).half()})
    subtile.torch.accelerate(model, lib)
    lines = capsys.readouterr().err.splitlines()
    assert lines[:3] == ["subtile moved 2 of 4 layers to gfx950", "  moved, as float16:", "    blocks.* (2)"]
    assert "w of float32" in lines[3] and lines[4] == "    wide"
    assert "this Doubled may not compute" in lines[5] and lines[6] == "    own"
    assert type(model["wide"]) is nn.Linear
    with pytest.raises(ValueError, match="lib must come from"):
        subtile.torch.accelerate(model, "out/lib")


def test_gpu_tensors_run_on_the_gpu_and_can_be_captured(hip, lib, launches, monkeypatch):
    model, x = network()[0], whole_numbers(3, 32)
    expected = [model(each) for each in (x, -x)]
    subtile.torch.accelerate(model, lib, report=None)
    weight, bias, tokens = (on_gpu(hip, each.detach().numpy()) for each in (model.weight, model.bias, x))
    model._parameters.update(weight=weight, bias=bias)
    use_stream(monkeypatch, stream := hip.new("StreamCreateWithFlags", 1))
    warm = model(tokens)
    pool = on_gpu(hip, np.zeros((3, 8), np.float16))  # as PyTorch has for a capture, which may not allocate
    monkeypatch.setattr(type(pool), "new_empty", lambda *arguments, dtype: pool)
    hip.bindings.hipStreamBeginCapture(stream, 1)
    captured = model(tokens)
    graph = hip.bindings.hipStreamEndCapture(stream)
    hip.StreamSynchronize(stream)
    tokens.neg_()
    hip.bindings.hipGraphLaunch(hip.bindings.hipGraphInstantiateWithFlags(graph, 0), stream)
    hip.StreamSynchronize(stream)
    assert torch.equal(warm, expected[0]) and torch.equal(captured, expected[1])
    assert not launches and not {"uploads", "downloads"} & set(hip.counts)


@pytest.fixture
def checkpoint(tmp_path):
    """GPTQ's tensors for a layer whose codes count up along K, with zero points of 8."""
    save_file = pytest.importorskip("safetensors.torch").save_file
    tensors = {
        "0.qweight": torch.full((8, 8), 0x76543210, dtype=torch.int32),
        "0.qzeros": torch.full((1, 1), 0x77777777, dtype=torch.int32),
        "0.scales": torch.arange(8.0).half().unsqueeze(0),
    }
    save_file(tensors, tmp_path / "model.safetensors")
    config = {"quantization_config": {"quant_method": "gptq", "bits": 4, "group_size": -1}}
    (tmp_path / "config.json").write_text(json.dumps(config), encoding="utf-8-sig")
    return tmp_path


def test_a_quantized_layer_keeps_its_checkpoints_tensors_and_its_hooks(lib, checkpoint):
    model, x, seen = nn.Sequential(nn.Linear(64, 8, bias=False)).half(), whole_numbers(3, 64), []
    model[0].register_forward_hook(lambda *arguments: seen.append(arguments[2]))
    subtile.torch.accelerate(model, lib, checkpoint=checkpoint)
    w = np.outer(np.arange(8), np.arange(64) % 8 - 8)
    np.testing.assert_array_equal(model(x), x.numpy() @ w.T)
    assert len(seen) == 1 and set(model.state_dict()) == {"0.qweight", "0.qzeros", "0.scales"}
    with pytest.raises(RuntimeError, match="load its weights before accelerate"):
        model.load_state_dict(model.state_dict())


def test_a_checkpoint_that_does_not_fit_is_named(lib, checkpoint, capsys):
    model = nn.Sequential(nn.Linear(64, 16)).half()
    subtile.torch.accelerate(model, lib, checkpoint=checkpoint)
    assert "left, because its scales is torch.float16 of (1, 8)" in capsys.readouterr().err
    for folder, message in (
        (checkpoint, "layers that the model lacks"),
        (checkpoint / "x", "a model's folder"),
    ):
        with pytest.raises(subtile.SubtileError, match=message):
            subtile.torch.accelerate(model[0], lib, checkpoint=folder)
    (checkpoint / "model.safetensors").write_bytes(b"version https://git-lfs")
    with pytest.raises(subtile.SubtileError, match=r"cannot read .*model\.safetensors"):
        subtile.torch.accelerate(model, lib, checkpoint=checkpoint)


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_compile_and_export_see_one_graph(lib, checkpoint, launches, backend):
    model = nn.Sequential(nn.Linear(64, 8, bias=False), network()[2]).half()
    subtile.torch.accelerate(model, lib, checkpoint=checkpoint)
    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend=backend)
    for x in (whole_numbers(3, 64), whole_numbers(5, 64)):
        assert torch.equal(compiled(x), model(x))
    assert len(launches) == 8
    exported = torch.export.export(model, (x,)).module()
    assert torch.equal(exported(x), model(x))
    operands = whole_numbers(3, 8).requires_grad_(), model[1].weight, None, None, model[1]._target.number, 6
    torch.library.opcheck(torch.ops.subtile.linear, operands)


def test_a_graph_that_outlives_its_model_says_so(lib):
    number = subtile.torch.accelerate(network(), lib, report=None)[0]._target.number
    gc.collect()
    with pytest.raises(subtile.SubtileError, match="keep the accelerated model alive"):
        torch.ops.subtile.linear(whole_numbers(1, 8), whole_numbers(8, 8), None, None, number, 8)
