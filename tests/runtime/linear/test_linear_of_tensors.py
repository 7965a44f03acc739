import numpy as np
import pytest

import subtile
from subtile.runtime.mx import pack_bits
from tests.runtime.kernels import BF16, assert_exact, integers
from tests.runtime.linear.layers import assert_close, layer
from tests.runtime.linear.quantized import CASES, F16

torch = pytest.importorskip("torch")

from tests.runtime.torch_gpu import GpuTensor, on_gpu, use_stream  # noqa: E402


def tensor(array):
    if array is None:
        return None
    if array.dtype.name == "float4_e2m1fn":
        return torch.from_numpy(pack_bits(array, 4)).view(torch.float4_e2m1fn_x2)
    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(getattr(torch, array.dtype.name))


@pytest.mark.parametrize("name", ["int4 with zeros", "mxfp4 x mxfp4", "block fp8"])
def test_tensors_of_narrow_types_give_a_tensor(quantized, name):
    case = CASES[name](F16, (2, 3), (20,), 128)
    weight = quantized.prepare_weight(*map(tensor, case.weight))
    y = quantized.linear(tensor(case.x), weight, scale_x=tensor(case.scale_x))
    assert y.dtype == (torch.float16 if "int4" in name else torch.bfloat16) and y.is_contiguous()
    assert_close(y.float().numpy(), layer(case.real_x, case.real_w))


def test_a_parameter_is_used_in_place(lib):
    x, w = integers((3, 16), BF16), integers((5, 16), BF16)
    assert_exact(lib.linear(tensor(x), torch.nn.Parameter(tensor(w))).detach().float().numpy(), layer(x, w))


def test_a_gpu_tensor_gives_one_on_torchs_current_stream(hip, gpu, monkeypatch):
    w = integers((9, 24), F16)
    weight = gpu.prepare_weight(w)
    for seed in range(2):  # the second call reuses the plan
        use_stream(monkeypatch, stream := hip.new("StreamCreateWithFlags", 1))
        x = on_gpu(hip, integers((2, 3, 24), F16, seed=seed))
        y = gpu.linear(x, weight)
        assert isinstance(y, GpuTensor) and not y.numpy().any()
        hip.StreamSynchronize(stream)
        assert_exact(y.numpy(), layer(x.numpy(), w))


def test_a_new_tensors_rows_of_no_expert_are_zeros(hip, gpu, monkeypatch):
    x, w = integers((4, 12), np.float32), integers((1, 10, 12), np.float32, seed=1)
    use_stream(monkeypatch, 0)
    monkeypatch.setattr(GpuTensor, "new_empty", lambda *_, dtype: on_gpu(hip, np.full((4, 10), 7, x.dtype)))
    weight, offsets = gpu.prepare_weight(w), on_gpu(hip, np.array([1], np.int32))
    results = [gpu.grouped_linear(on_gpu(hip, x), weight, offsets) for _ in range(2)]
    hip.DeviceSynchronize()
    for y in results:
        assert_exact(y.numpy(), np.vstack([layer(x[:1], w[0]), np.zeros((3, 10))]))


def test_mx_quantizing_takes_tensors():
    values = integers((3, 64), BF16)
    expected = subtile.quantize_mx(values, "mxfp8")
    found = subtile.quantize_mx(tensor(values).requires_grad_(), "mxfp8")
    assert [each.tobytes() for each in found] == [each.tobytes() for each in expected]
    assert_exact(subtile.dequantize_mx(*map(tensor, found)), values)
