"""Fusions and products that are found in a module's own code, against the same module in PyTorch."""

import copy
import pickle

import pytest
import torch
from safetensors.torch import save_model
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close

import subtile
from subtile.torch.activations import activation_of, gate_of
from tests.torch.models import block_fp8, gptq, static_int8, whole_numbers, write_checkpoint


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b, self.c = nn.Linear(8, 6), nn.Linear(8, 6, bias=False), nn.Linear(8, 4)
        self.both, self.act = nn.Linear(8, 12), nn.SiLU()


class Attention(Block):
    @torch.autocast("cpu", enabled=False)
    def forward(self, x, memory=None):
        q = self.a(x).view(2, -1, 3).transpose(0, 1)  # which no strided result could be viewed as
        source = x if memory is None else memory
        k, v = self.b(source), self.c(source)
        return q.flatten(), k.permute(2, 0, 1), v * 2


class Inherited(Attention):
    def forward(self, x):
        return super().forward(x)


class NeedsDenseRows(Block):
    def forward(self, x):
        results = self.a(x), self.b(x), self.c(x)
        return [each.view(-1).mul_(2) for each in results]


class ChangesItsInput(Block):
    def forward(self, x):
        x = x.clone()
        same = x[0]
        first = self.a(x)
        same.mul_(2)
        return first, self.b(x)


class TakesOneBranch(Block):
    def forward(self, x):
        first = self.a(x)
        with torch.no_grad():
            second = self.b(x)
        return first, second, self.c(x) if self.training is None else x


class Gated(Block):
    def forward(self, x):
        return self.act(self.a(x)) * self.b(x)


class GatedInSteps(Block):
    def forward(self, x):
        up = self.b(x)
        gate = F.gelu(self.a(x), approximate="tanh")
        x = up * gate
        return -x


class GatedHalves(Block):
    def forward(self, x):
        gate, up = self.both(x).chunk(2, dim=-1)
        return up * self.act(gate)


class KeepsItsGate(Block):
    def forward(self, x):
        gate = self.act(self.a(x))
        y = gate * self.b(x)
        return y, gate


class UnknownGate(Block):
    def forward(self, x):
        return F.relu6(self.a(x)) * self.b(x)


class DropsWhenTraining(nn.Module):
    def forward(self, x):
        return F.dropout(F.silu(x), 1, self.training)


class OwnProducts(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.w = nn.Embedding(5, 8), nn.Parameter(torch.randn(8, 8) / 3)

    def forward(self, x):
        w = self.w.T
        x = torch.addmm(self.w[0], x.flatten(0, 1), self.w) @ w
        return F.linear(x.matmul(self.w), weight=self.table.weight), x @ x.T


class Stacked(nn.Module):
    def __init__(self):
        super().__init__()
        self.w = nn.Parameter(torch.randn(2, 8, 8) / 3)

    def forward(self, x):
        return F.linear(torch.bmm(x, self.w), self.w[1])


class Doubled(nn.Linear):
    def __init__(self):
        super().__init__(8, 4)

    def forward(self, x):
        return 2 * super().forward(x)


# Each with the launches of a forward pass.
MODULES = {
    Attention: 1,
    Inherited: 1,
    NeedsDenseRows: 1,
    ChangesItsInput: 2,
    TakesOneBranch: 2,
    Gated: 1,
    GatedInSteps: 1,
    GatedHalves: 1,
    KeepsItsGate: 1,
    UnknownGate: 1,
    OwnProducts: 4,
    Stacked: 2,
    Doubled: 1,
}


def pair(kind, lib):
    torch.manual_seed(0)
    theirs = kind()
    return subtile.torch.accelerate(copy.deepcopy(theirs), lib, report=None), theirs, torch.randn(2, 3, 8)


def gradients(module, x):
    results = module(x := x.detach().requires_grad_())
    total = sum(y.sin().sum() for y in (results if isinstance(results, tuple | list) else [results]))
    return torch.autograd.grad(total, (x, *module.parameters()), allow_unused=True)


@pytest.mark.parametrize("kind", MODULES, ids=lambda kind: kind.__name__)
def test_values_gradients_and_launches(f32_lib, launches, kind):
    ours, theirs, x = pair(kind, f32_lib)
    with torch.inference_mode():
        assert_close(ours(x), theirs(x), rtol=1e-4, atol=1e-4)
    assert len(launches) == MODULES[kind] and any("gate" in x for x in launches) == ("Gated" in kind.__name__)
    if kind is not ChangesItsInput:
        assert_close(gradients(ours, x), gradients(theirs, x), rtol=1e-3, atol=1e-3)
        assert len(launches) > 2 * MODULES[kind]  # the backward pass has its own
    launches.clear()
    assert type(subtile.torch.restore(ours)) is kind
    assert_close(ours(x), theirs(x), rtol=0, atol=0)
    assert not launches


@torch.no_grad()
def test_cross_attention_fuses_only_its_keys_and_values(f32_lib, launches):
    ours, theirs, x = pair(Attention, f32_lib)
    assert_close(ours(x, -x[:1]), theirs(x, -x[:1]))
    assert len(launches) == 2


EDITS = {
    "hook": lambda m: m.b.register_forward_hook(lambda *given: -given[2]),
    "hook on the activation": lambda m: m.act.register_forward_pre_hook(lambda _, x: -x[0]),
    "activation": lambda m: setattr(m, "act", nn.ReLU()),
    "adapter": lambda m: setattr(m, "b", nn.Sequential(m.b, nn.Tanh())),
    "new weight": lambda m: setattr(m.b, "weight", nn.Parameter(-m.b.weight)),
    "in place": lambda m: m.b.weight.data.neg_(),
    "new bias": lambda m: setattr(m.b, "bias", nn.Parameter(torch.ones(6))),
    "empty": lambda m: (state := m.state_dict()) and m.to_empty(device="cpu").load_state_dict(state),
}


@pytest.mark.parametrize("kind", [Attention, Gated])
@pytest.mark.parametrize("edit", EDITS)
@torch.no_grad()
def test_later_changes_to_the_model_still_act(f32_lib, kind, edit):
    ours, theirs, x = pair(kind, f32_lib)
    EDITS[edit](ours), EDITS[edit](theirs)
    assert_close(ours(x), theirs(x))


@torch.no_grad()
def test_copies_stay_fused_and_no_saver_sees_tied_weights(f32_lib, launches, tmp_path):
    ours, theirs, x = pair(Attention, f32_lib)
    save_model(ours, tmp_path / "model.safetensors")
    for twin in (copy.deepcopy(ours), pickle.loads(pickle.dumps(ours)), ours.double().float()):
        assert_close(twin(x), theirs(x))
    assert len(launches) == 3 and ours.state_dict().keys() == theirs.state_dict().keys()
    address = ours.a.bias.data_ptr()
    assert ours.float().a.bias.data_ptr() == address  # a captured graph may hold it
    assert ours.share_memory().a.weight.is_shared()


def test_an_activation_that_depends_on_the_mode_is_called(f32_lib):
    model = Gated()
    model.act = DropsWhenTraining()
    assert not subtile.torch.accelerate(model.eval(), f32_lib).train()(torch.ones(1, 8)).any()


def test_the_report_says_what_is_fused_and_why_not(f32_lib, capsys):
    scope = {"Block": Block}
    exec("class Typed(Block):\n def forward(self, x): return self.a(x), self.b(x)", scope)
    model = nn.Sequential(Gated(), Attention(), Gated(), scope["Typed"]())
    model[2].b.weight.data = model[2].a.weight.data
    report = subtile.torch.accelerate(model, f32_lib) and capsys.readouterr().err
    assert "  fused, with silu:\n    0.a + b\n  fused:\n    1.a + b + c\n" in report
    assert "share memory with other tensors:\n    2.a + b\n" in report
    assert "the source of Typed.forward cannot be read" in report
    assert "fused" not in (subtile.torch.accelerate(model, f32_lib, fuse=False) and capsys.readouterr().err)


@pytest.mark.parametrize("kind", [Attention, Gated, OwnProducts])
@pytest.mark.slow
def test_a_compiled_module_is_fused_too(f32_lib, launches, kind):
    ours, theirs, x = pair(kind, f32_lib)
    compiled = torch.compile(ours, fullgraph=True, backend="aot_eager")
    with torch.no_grad():
        assert_close(compiled(x), theirs(x), rtol=1e-4, atol=1e-4)
        assert len(launches) == MODULES[kind]
        program = torch.export.export(ours, (x,))
    for each in (compiled, copy.deepcopy(program.module())):
        assert_close(gradients(each, x)[0], gradients(theirs, x)[0], rtol=1e-3, atol=1e-3)


class Three(nn.Module):
    def __init__(self, layers):
        super().__init__()
        self.q, self.k, self.v = layers

    def forward(self, x):
        return self.q(x), self.k(x), self.v(x)


@pytest.mark.parametrize(
    ("method", "reason"),
    [(gptq, "rows are not whole blocks"), (block_fp8, "rows are not whole"), (static_int8, "scales differ")],
)
def test_quantized_layers_that_cannot_share_a_launch(lib, tmp_path, capsys, method, reason):
    dense = write_checkpoint(tmp_path, method, layers=3)
    model = Three(subtile.torch.accelerate(copy.deepcopy(dense), lib, checkpoint=tmp_path))
    x = whole_numbers(2, dense[0].in_features)
    assert_close(subtile.torch.accelerate(model, lib)(x), Three(dense)(x))
    assert reason in capsys.readouterr().err


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (lambda x: x * torch.sigmoid(x), "silu"),
        (nn.GELU(), "gelu_erf"),
        (lambda x: F.gelu(x.float(), approximate="tanh"), "gelu"),
        (lambda x: x.relu_() ** 2, "relu2"),
        (lambda x: F.gelu(x).clamp(max=1000), None),
        (lambda x: x.softmax(-1), None),
        (lambda x: x.cuda(), None),
    ],
)
def test_an_activation_is_known_by_its_values(function, name):
    assert activation_of(function) == name


def test_a_clamped_gate_is_known_with_its_numbers():
    def gate(y):
        first, second = y[..., ::2].clamp(max=7), y[..., 1::2].clamp(-7, 7)
        return (second + 1) * first * torch.sigmoid(1.702 * first)

    assert gate_of(gate, is_interleaved=True) == ("clamped_silu", 1.702, 7) and gate_of(gate) is None
