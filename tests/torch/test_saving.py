"""An accelerated model is the same after it is saved, copied, moved, exported or compiled."""

import copy
import pickle
import subprocess
import sys

import pytest
import torch
from torch import nn

import subtile
from tests.torch.models import METHODS, gptq, network, quantized, static_int8, whole_numbers, write_checkpoint


@pytest.mark.parametrize("method", METHODS)
def test_copies_and_state_dicts(lib, tmp_path, method):
    other, *_ = quantized(lib, tmp_path, method, seed=1)
    model, dense, x = quantized(lib, tmp_path, method)
    state, twins = model.state_dict(), [copy.deepcopy(model), pickle.loads(pickle.dumps(model))]
    assert set(state) == {f"0.{name}" for name in (*method()[0], "bias")}
    model.load_state_dict(other.state_dict())
    assert torch.equal(model(x), other(x))
    other.to("meta").to_empty(device="cpu").load_state_dict(state)
    for each in (*twins, other, copy.deepcopy(other).bfloat16().half()):
        assert torch.equal(each(x), dense(x))


def test_a_model_that_was_loaded_dequantized_is_saved_so(lib, tmp_path):
    model = write_checkpoint(tmp_path, gptq)
    expected = copy.deepcopy(model.state_dict())
    subtile.torch.accelerate(model, lib, checkpoint=tmp_path)
    torch.testing.assert_close(model.state_dict(), expected, rtol=0, atol=0)
    model.load_state_dict(expected)
    with pytest.raises(RuntimeError, match="these are other weights"):
        model.load_state_dict({name: -x for name, x in expected.items()})


def test_one_graph_serves_every_block(lib, tmp_path):
    model, dense, x = quantized(lib, tmp_path, static_int8, layers=3)
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    for ours, theirs in zip(model, dense, strict=True):
        assert torch.equal(torch.compile(ours, backend=backend, fullgraph=True)(x), theirs(x))
    assert len(graphs) == 1


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
@pytest.mark.parametrize("method", METHODS)
def test_a_compiled_model_has_the_same_values_and_gradients(lib, tmp_path, launches, method, backend):
    model, dense, _ = quantized(lib, tmp_path, method)
    model.append(subtile.torch.accelerate(network()[2], lib)), dense.append(network()[2])
    torch.compiler.reset()
    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend=backend)
    for tokens in (3, 5):
        x = whole_numbers(tokens, dense[0].in_features).requires_grad_()
        results = [
            (y, torch.autograd.grad(y.sum(), (x, each[1].weight)))
            for each in (model, dense)
            for y in [(compiled if each is model else dense)(x)]
        ]
        torch.testing.assert_close(*results)
    assert len(launches) == 2 * (2 + 3)  # the backward pass has three products


@pytest.mark.slow
def test_the_operator_passes_pytorchs_checks_and_a_librarys_call_can_be_compiled(lib):
    layer, x = subtile.torch.accelerate(network()[0], lib), whole_numbers(3, 32).requires_grad_()
    operands = x, layer.weight, None, layer.bias, None, None, "", layer._library
    torch.library.opcheck(torch.ops.subtile.linear, operands)
    compiled = torch.compile(lambda x: lib.linear(x, layer.weight).relu(), backend="aot_eager")
    found, expected = compiled(x), nn.functional.linear(x, layer.weight).relu()
    torch.testing.assert_close(*((y, torch.autograd.grad(y.sum(), x)) for y in (found, expected)))


@pytest.mark.slow
def test_an_exported_program_and_a_pickle_run_in_another_process(lib, tmp_path):
    model, dense, x = quantized(lib, tmp_path, gptq)
    torch.export.save(torch.export.export(model, (x,)), tmp_path / "program.pt2")
    torch.save((model, x, dense(x)), tmp_path / "model.pt")
    program = """
import torch, subtile.torch
model, x, y = torch.load("model.pt", weights_only=False)
assert torch.equal(model(x), y) and torch.equal(torch.export.load("program.pt2").module()(x), y)
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
