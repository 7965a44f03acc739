import numpy as np
import pytest

from tests.runtime.kernels import assert_exact, operands, product

torch = pytest.importorskip("torch")

from tests.runtime.torch_gpu import on_gpu, use_stream  # noqa: E402


def test_cpu_tensors_and_parameters_are_used_in_place(lib):
    a, b = operands(5, 9, 40)
    x, w = (torch.from_numpy(array.astype(np.float32)).bfloat16() for array in (a, b.T))
    out = torch.empty(5, 9, dtype=torch.bfloat16)
    assert lib.gemm(x, torch.nn.Parameter(w).T, out=out) is out
    assert_exact(out.detach().float().numpy(), product(a, b).astype(a.dtype))


def test_gpu_tensors_go_on_torchs_current_stream_unless_one_is_given(hip, gpu, monkeypatch):
    a, b = operands(5, 9, 40, np.float16)
    x, w = on_gpu(hip, a), on_gpu(hip, b.T).requires_grad_()
    current, other = (hip.new("StreamCreateWithFlags", 1) for _ in range(2))
    use_stream(monkeypatch, current)
    for stream, used in ((None, current), (0, 0), (other, other)):
        out = on_gpu(hip, np.zeros((5, 9), np.float16))
        gpu.gemm(x, w.T, out=out, stream=stream)
        assert not out.detach().numpy().any()
        hip.StreamSynchronize(used)
        assert_exact(out.detach().numpy(), product(a, b))
