"""Every kind of derivative, against the same layer in PyTorch."""

import numpy as np
import pytest
import torch
from torch import func, nn
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

import subtile
from subtile.runtime.linear.arrays import Arrays
from subtile.runtime.linear.derivatives import as_integers, dequantize
from subtile.runtime.linear.weights import pack_weight
from tests.runtime.linear.quantized import CASES, INT4
from tests.torch.models import METHODS, quantized


def random(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape) + seed))


def gradients(f, *inputs, **options):
    inputs = [x.detach().requires_grad_() for x in inputs]
    return torch.autograd.grad(f(*inputs).sin().sum(), inputs, **options)


def second_gradients(f, *inputs):
    def first(*inputs):
        found = torch.autograd.grad(f(*inputs).sin().sum(), inputs, create_graph=True)
        return torch.cat([each.flatten() for each in found])

    return gradients(first, *inputs)


def dual(f, *inputs):
    with forward_ad.dual_level():
        return tuple(forward_ad.unpack_dual(f(*(forward_ad.make_dual(x, x.cos()) for x in inputs))))


def jvp_of_jvp(f, *inputs):
    return func.jvp(lambda *x: func.jvp(f, x, inputs)[1], inputs, inputs)


def for_each_sample(f, x, *others):
    loss = func.grad(lambda *inputs: f(*inputs).sin().sum(), tuple(range(1 + len(others))))
    return func.vmap(loss, (0, *[None] * len(others)))(torch.stack([x, -x]), *others)


def flops(f, *inputs):
    with FlopCounterMode(display=False) as counter:
        f(*(x.detach().requires_grad_() for x in inputs)).sum().backward()
    return counter.get_total_flops()


USES = {
    "backward": gradients,
    "backward twice": second_gradients,
    "in place": lambda f, *inputs: gradients(lambda *x: f(*x).relu_(), *inputs),
    "checkpoint": lambda f, *inputs: gradients(lambda *x: checkpoint(f, *x, use_reentrant=False), *inputs),
    "forward": dual,
    "jvp of jvp": jvp_of_jvp,
    "hessian": lambda f, *inputs: func.hessian(lambda *x: f(*x).sin().sum())(*inputs),
    "vmap of grad": for_each_sample,
    "vmap of all": lambda f, *inputs: func.vmap(f, -1)(*(torch.stack([x, -x], -1) for x in inputs)),
    "flops": flops,
}


@pytest.mark.parametrize("use", USES)
def test_a_plain_layer_and_a_librarys_call(f32_lib, launches, use):
    layer = subtile.torch.accelerate(nn.Linear(4, 3), f32_lib, report=None)
    inputs = random(2, 4), random(3, 4), random(3)
    expected = USES[use](functional.linear, *inputs)
    for ours in (lambda x, w, b: func.functional_call(layer, {"weight": w, "bias": b}, x), f32_lib.linear):
        launches.clear()
        assert_close(USES[use](ours, *inputs), expected)
        assert launches


@pytest.mark.parametrize("use", ["backward twice", "forward", "vmap of grad", "flops"])
@pytest.mark.parametrize("method", METHODS)
def test_a_quantized_layer(lib, tmp_path, method, use):
    model, dense, x = quantized(lib, tmp_path, method)
    model.requires_grad_(False), dense.requires_grad_(False)
    assert_close(USES[use](model, x), USES[use](dense, x))


@pytest.mark.parametrize("use", ["backward twice", "jvp of jvp"])
@pytest.mark.parametrize(
    ("option", "function"),
    [
        ({"activation": "gelu"}, lambda y: functional.gelu(y, approximate="tanh")),
        ({"activation": ("clamp", -1, 0.5)}, lambda y: y.clamp(-1, 0.5)),
        ({"gate": "silu"}, lambda y: functional.silu(y[:, :4]) * y[:, 4:]),
    ],
    ids=["gelu", "clamp", "gate"],
)
def test_fused_operations_with_x_as_the_residual(f32_lib, option, function, use):
    rows = 8 if "gate" in option else 4
    inputs = random(2, 4), random(rows, 4) / 2, random(rows)
    found = USES[use](lambda x, w, b: f32_lib.linear(x, w, b, residual=x, **option), *inputs)
    assert_close(found, USES[use](lambda x, w, b: function(x @ w.T + b) + x, *inputs), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("use", ["backward", "forward", "vmap of grad"])
def test_experts(f32_lib, use):
    offsets, gather, scatter = (np.array(x, np.int32) for x in ([1, 1, 3], [1, 0, 1, 9], [3, 0, 1, 9]))

    def ours(x, w, bias, factors, residual):
        routing = {"gather": gather, "scatter": scatter, "row_scale": factors}
        return f32_lib.grouped_linear(x, w, offsets, bias, activation="silu", residual=residual, **routing)

    def theirs(x, w, bias, factors, residual):
        rows = [torch.zeros(5)] * 4
        for row, expert in enumerate([0, 2, 2]):
            y = functional.silu(w[expert] @ x[gather[row]] + bias[expert])
            rows[scatter[row]] = factors[row] * (y + residual[scatter[row]])
        return torch.stack(rows)

    inputs = random(2, 4), random(3, 5, 4), random(3, 5), random(4), random(4, 5)
    assert_close(USES[use](ours, *inputs), USES[use](theirs, *inputs), rtol=1e-4, atol=1e-4)


def test_a_prepared_weight_passes_gradients_to_x_and_to_its_source(f32_lib):
    inputs = random(2, 4), random(3, 4)
    found = second_gradients(lambda x, w: f32_lib.linear(x, f32_lib.prepare_weight(w)), *inputs)
    assert_close(found, second_gradients(functional.linear, *inputs))


@pytest.mark.parametrize("rows", [(140,), (2, 20)])
@pytest.mark.parametrize("name", ["plain", "i8 x bf16", "block fnuz", "int4", "int4 with zeros", "mxfp4"])
def test_every_packed_format_dequantizes_to_its_values(name, rows):
    case = CASES[name](np.float16, (1,), rows, 256)
    arrays = Arrays(0, **dict(zip(("w", "scale", "zero"), case.weight, strict=False)))
    format, *packed = pack_weight(arrays, "gfx950")
    found = dequantize(format, *(each and as_integers(each.memory) for each in packed))
    np.testing.assert_array_equal(found, case.real_w)


def test_a_gradient_that_cannot_be_given_is_refused(lib, f32_lib):
    x, w, scale = random(2, 4), random(3, 4).requires_grad_(), torch.ones(3, 1).half().requires_grad_()
    four_bits = lib.prepare_weight(np.ones((3, 32), INT4), scale)
    for y in (
        f32_lib.linear(x, w, out=torch.empty(2, 3)),
        f32_lib.gemm(x, w.T, out=torch.empty(3, 2).T),
        lib.linear(torch.ones(2, 32).half(), four_bits),
    ):
        with pytest.raises(subtile.Unsupported, match="no derivative"):
            y.sum().backward()
    for call in (lambda x: f32_lib.linear(x, w), lambda x: f32_lib.gemm(x, w.T, out=torch.empty(3, 2).T)):
        with pytest.raises(subtile.Unsupported, match="cannot record"):
            make_fx(call)(x)


def test_autograd_notices_that_a_saved_tensor_was_overwritten(f32_lib):
    saved = random(2, 3)
    y = saved * torch.ones(3, requires_grad=True)
    f32_lib.linear(random(2, 4), random(3, 4), out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()
