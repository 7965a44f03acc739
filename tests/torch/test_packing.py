"""Several of a checkpoint's layers as one weight."""

import pytest
import torch

import subtile
from subtile.runtime.linear.derivatives import dequantize
from subtile.torch.checkpoints import pack
from subtile.torch.checkpoints.stored import StoredLayer


def nvfp4(overall, rows=6):
    tensors = {
        "weight": torch.randint(0, 256, (rows, 16), dtype=torch.uint8),
        "weight_scale": torch.randint(1, 9, (rows, 2)).to(torch.float8_e4m3fn),
        "weight_scale_2": torch.tensor(overall),
        "input_scale": torch.tensor(overall * 3),
    }
    return StoredLayer(tensors, {"quant_method": "modelopt", "quant_algo": "NVFP4"}, (rows, 32))


def gptq(group_of):
    words = (torch.randint(-(2**31), 2**31, shape, dtype=torch.int32) for shape in ((5, 8), (3, 1)))
    tensors = dict(zip(("qweight", "qzeros"), words, strict=True))
    tensors |= {"scales": torch.rand(3, 8).half(), "g_idx": group_of}
    return StoredLayer(tensors, {"quant_method": "gptq", "format": "gptq_v2", "group_size": 16}, (8, 40))


def values(layers, **keywords):
    packed = pack(layers, torch.float16, "gfx950", **keywords)
    return dequantize(packed.format, packed.elements, packed.scales)


def test_parts_and_experts_keep_their_own_global_scales_and_share_the_largest_of_their_inputs():
    experts = [[nvfp4(0.5), nvfp4(0.25)], [nvfp4(2.0), nvfp4(1.0)]]
    expected = torch.stack([torch.cat([values(part) for part in parts]) for parts in experts])
    assert torch.equal(values(experts), expected)
    assert torch.equal(values(experts, interleaved=True), torch.cat([expected[:, ::2], expected[:, 1::2]], 1))
    assert pack(experts, torch.float16, "gfx950").input_scale.tolist() == [6]


def test_groups_of_16_may_be_out_of_order_and_end_short():
    layer = gptq(group_of := torch.randperm(40, generator=torch.Generator().manual_seed(0)) // 16)
    shifts, tensors = torch.arange(0, 32, 4), layer.tensors
    codes = (tensors["qweight"].unsqueeze(1) >> shifts.unsqueeze(1) & 15).flatten(0, 1)
    expected = (codes - (tensors["qzeros"] >> shifts & 15)[group_of]) * tensors["scales"].float()[group_of]
    assert torch.equal(values(layer), expected.T[:, pack(layer, torch.float16, "gfx950").order])
    with pytest.raises(subtile.Unsupported, match="differ in their order"):
        values([layer, gptq(torch.arange(40) // 16)])
    with pytest.raises(subtile.Unsupported, match="quantized in different ways"):
        values([layer, nvfp4(1.0)])
