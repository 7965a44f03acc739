import copy
import pickle

import numpy as np
import pytest
import torch
from torch import nn

import subtile
from subtile.torch import functional, libraries
from subtile.torch.checkpoints import layer_problem
from subtile.torch.layers import Linear, QuantizedLinear
from tests.runtime.torch_gpu import GpuTensor, on_gpu, use_stream
from tests.torch.models import METHODS, gptq, network, quantized, static_int8, whole_numbers, write_checkpoint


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
    assert torch.equal(pickle.loads(pickle.dumps(model))(x), original(x))


def test_it_says_what_moved_and_why_the_rest_did_not(lib, capsys):
    class Own(nn.Linear):
        def forward(self, x):
            return torch.einsum("nk,tk->tn", self.weight, x)

    model = nn.ModuleDict({"blocks": network(), "wide": nn.Linear(4, 4), "own": Own(4, 4).half()})
    subtile.torch.accelerate(model, lib)
    lines = capsys.readouterr().err.splitlines()
    assert lines[0] == "subtile moved 2 of 4 layers to gfx950, with 90.4% of the GEMM weights"
    assert lines[1:3] == ["  moved, as float16:", "    blocks.* (2)"]
    assert "w of float32" in lines[3] and lines[4] == "    wide"
    assert "not known how this Own multiplies" in lines[5] and lines[6] == "    own"
    assert type(model["wide"]) is nn.Linear
    with pytest.raises(ValueError, match="lib must come from"):
        subtile.torch.accelerate(model, "out/lib")


def test_layers_can_be_chosen_and_demanded(lib, capsys):
    model = nn.ModuleDict({"blocks": network(), "wide": nn.Linear(4, 4)})

    def moved():
        return [name for name, x in model.named_modules() if isinstance(x, Linear)]

    with pytest.raises(subtile.Unsupported, match=r"so none has:\n  left, because .*float32.*\n    wide$"):
        subtile.torch.accelerate(model, lib, strict=True)
    for wrong, message in (("block", "matches no layer"), (["blocks", 0], "must be patterns")):
        with pytest.raises(ValueError, match=message):
            subtile.torch.accelerate(model, lib, layers=wrong)
    assert not moved()
    for choice in ("b*.2", ["2"], lambda name, layer: layer.bias is None):
        subtile.torch.accelerate(model, lib, layers=choice, strict=True)
        assert moved() == ["blocks.2"] and "it was not chosen" in capsys.readouterr().err
        assert subtile.torch.restore(model) is model and not moved()


@pytest.mark.parametrize("method", METHODS)
def test_a_quantized_layer_is_restored_with_its_values(lib, tmp_path, method):
    model, dense, _ = quantized(lib, tmp_path, method)
    for each in (copy.deepcopy(model), model):
        assert type(subtile.torch.restore(each)[0]) is nn.Linear and each[0].weight.requires_grad
        torch.testing.assert_close(each.state_dict(), dense.state_dict(), rtol=0, atol=0)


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


def test_a_quantized_layer_on_the_gpu_reads_its_own_buffers(hip, lib, tmp_path, monkeypatch):
    use_stream(monkeypatch, 0)
    without_order = lambda seed: ({k: x for k, x in gptq(seed)[0].items() if k != "g_idx"}, *gptq(seed)[1:])  # noqa: E731
    model, _, x = quantized(lib, tmp_path, without_order, layers=2)
    expected = [layer(x) for layer in model]
    for tensors in (each for module in model.modules() for each in (module._parameters, module._buffers)):
        tensors.update(
            {name: on_gpu(hip, t.detach().numpy()) for name, t in tensors.items() if t is not None}
        )
    tokens = on_gpu(hip, x.numpy())
    found = [layer(tokens) for layer in (*model, *model)]
    hip.DeviceSynchronize()
    assert all(map(torch.equal, found, expected * 2)) and not torch.equal(*expected)
    assert hip.counts["hipModuleLaunchKernel"] == 4 and not {"uploads", "downloads"} & set(hip.counts)


def test_a_repeated_call_on_the_gpu_follows_its_tensors(hip, lib, monkeypatch):
    use_stream(monkeypatch, 0)
    monkeypatch.setattr(GpuTensor, "is_cuda", True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    library = subtile.torch.accelerate(network()[0], lib, report=None)._library
    (plans := libraries.on_device(library, 0)._dispatcher.linear._plans).clear()
    for seed, tokens, step in ((0, 3, 1), (1, 3, 1), (2, 2, 1), (3, 2, 2), (4, 3, 1)):
        x, w, bias = (whole_numbers(*shape, seed=seed) for shape in ((tokens * step, 32), (8, 32), (8,)))
        tensors = [on_gpu(hip, each.numpy()) for each in (x, w, bias)]
        found = functional.linear(tensors[0][::step], *tensors[1:], library)
        hip.DeviceSynchronize()
        assert torch.equal(found, nn.functional.linear(x[::step], w, bias))
    assert len(plans) == 3


def test_a_layer_that_its_parent_never_calls_is_not_reported_as_moved(lib, capsys):
    class Reader(nn.Module):
        def __init__(self):
            super().__init__()
            self.read, self.called, self.either = (nn.Linear(8, 8) for _ in range(3))

        def project(self, x):
            x = self.either(x) if self.training else torch.inner(x, self.either.weight)
            return torch.inner(x, self.read.weight)

        def forward(self, x):
            return self.called(self.project(x).to(self.called.weight.dtype))

    subtile.torch.accelerate(nn.Sequential(Reader(), nn.TransformerEncoderLayer(8, 2, 8)).half(), lib)
    report = capsys.readouterr().err
    assert (
        "moved 2 of 7 layers to gfx950, with 22.2% of the GEMM weights\n  moved, as float16:\n    0.called\n"
        in report
    )
    assert "only where its Reader calls it and does not take its weight:\n    0.either\n" in report
    assert "its Reader multiplies by its weight without calling it:\n    0.read\n" in report


@pytest.mark.parametrize("method", METHODS)
def test_a_quantized_layer_has_its_checkpoints_values_in_the_models_type(lib, tmp_path, launches, method):
    with torch.device("meta"), torch.inference_mode():  # neither may reach the packed weight
        with torch.device("cpu"), torch.inference_mode(False):
            dense = write_checkpoint(tmp_path, method)
            dense[0].bias.data += 2**-4  # which bf16 would round away
            model = copy.deepcopy(dense)
        subtile.torch.accelerate(model, lib, checkpoint=tmp_path)
    x = whole_numbers(3, dense[0].in_features).requires_grad_()
    assert torch.equal(model(x), dense(x)) and torch.equal(model[0].weight, dense[0].weight)
    _, config, w = method()
    problem = layer_problem(config, "0", w.shape[1], "f16", "gfx950")
    [kernel] = launches
    assert (
        kernel
        == lib.select(
            8, 3, w.shape[1], a=problem.a, b=problem.b, d=problem.d, scale=problem.scale, bias="f16"
        ).name
    )
    assert model(x.detach().index_fill(0, torch.tensor(1), torch.nan)).isnan().all(1).tolist() == [0, 1, 0]


def test_a_quantized_layer_keeps_its_hooks_and_its_weight_cannot_be_changed(lib, tmp_path):
    model, seen = write_checkpoint(tmp_path, gptq), []
    model[0].register_forward_hook(lambda *arguments: seen.append(arguments[2]))
    subtile.torch.accelerate(model, lib, checkpoint=tmp_path)(whole_numbers(1, 128))
    assert len(seen) == 1
    weight = model[0].weight
    assert weight.tolist() == copy.deepcopy(weight).numpy().tolist() == gptq()[2].tolist()
    with pytest.raises(ValueError, match="the layer's K is 128"):
        model(whole_numbers(1, 256))
    for change in (weight.zero_, weight.data.neg_, weight.T[0].zero_, lambda: setattr(weight, "data", 0)):
        with pytest.raises(subtile.SubtileError, match="cannot be changed"):
            change()


@pytest.mark.parametrize(
    ("layers", "edit"),
    [(1, lambda w: w[0, :1].add_(0.25)), (1, lambda w: w.add_(64)), (1, torch.zero_), (2, nn.init.normal_)],
)
def test_an_edited_weight_is_not_replaced_by_the_checkpoints(lib, tmp_path, capsys, layers, edit):
    model = write_checkpoint(tmp_path, gptq, layers)
    edit(model[0].weight.data)
    expected = model[0].weight.clone()
    subtile.torch.accelerate(model, lib, checkpoint=tmp_path)
    assert torch.equal(model[0].weight, expected) and all(isinstance(x, QuantizedLinear) for x in model[1:])
    assert "float16, because its weights differ from the checkpoint's:\n    0" in capsys.readouterr().err


def test_a_checkpoint_that_does_not_fit_is_named(lib, tmp_path, capsys):
    write_checkpoint(tmp_path, gptq)
    model = nn.Sequential(nn.Linear(128, 16)).half()
    subtile.torch.accelerate(model, lib, checkpoint=tmp_path)
    assert "left, because its scales is torch.float16 of (2, 8)" in capsys.readouterr().err
    for folder, message in ((tmp_path, "layers that the model lacks"), (tmp_path / "x", "a model's folder")):
        with pytest.raises(subtile.SubtileError, match=message):
            subtile.torch.accelerate(model[0], lib, checkpoint=folder)
    (tmp_path / "model.safetensors").write_bytes(b"version https://git-lfs")
    with pytest.raises(subtile.SubtileError, match=r"cannot read .*model\.safetensors"):
        subtile.torch.accelerate(model, lib, checkpoint=tmp_path)


@pytest.mark.parametrize(
    ("tensors", "settings", "reason"),
    [
        ({"pre_quant_scale": torch.ones(64)}, {}, "pre_quant_scale, whose meaning is not known"),
        ({"weight_scale": torch.ones(1).int()}, {}, "not floats or E8M0 bytes"),
        ({"weight_scale": torch.ones(2, 4)}, {}, "not one for each row"),
        ({}, {"config_groups": {"all": None}}, "cannot be read"),
        ({}, {"quant_method": "hqq"}, "quantized by hqq"),
    ],
)
def test_what_is_not_understood_is_left(lib, tmp_path, capsys, tensors, settings, reason):
    own, config, w = static_int8()
    model = write_checkpoint(tmp_path, lambda seed: (own | tensors, config | settings, w))
    subtile.torch.accelerate(model, lib, checkpoint=tmp_path)
    assert type(model[0]) is nn.Linear and reason in capsys.readouterr().err


@pytest.mark.parametrize("method", METHODS)
def test_in_f32_nothing_is_rounded_to_16_bits(lib, f32_lib, tmp_path, method):
    model, dense, x = quantized(lib, tmp_path, method)
    subtile.torch.accelerate(model.float(), f32_lib)
    model[0].bias.data += 2**-14
    x = x.float() * (1 + 2**-12 * (method is gptq))
    assert torch.equal(model(x), dense.float()(x) + 2**-14)


def test_autocast_gives_pytorchs_types(lib, tmp_path):
    for model, dense, x in (
        quantized(lib, tmp_path, gptq),
        (subtile.torch.accelerate(network(), lib), network(), whole_numbers(3, 32)),
    ):
        x = x.float().requires_grad_()
        with torch.autocast("cpu", torch.float16):
            found, expected = model.float()(x), dense.float()(x)
        torch.testing.assert_close(found, expected, rtol=0, atol=0)
        torch.testing.assert_close(*(torch.autograd.grad(y.sum(), x) for y in (found, expected)))
