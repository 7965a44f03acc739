"""Models that are spread over devices or processes, against the same models in one piece."""

import copy
import os
from functools import partial

import pytest
import torch
from torch import distributed, multiprocessing, nn
from torch.testing import assert_close

import subtile
from subtile import emulator
from tests.torch.models import gptq, quantized, write_checkpoint

pytestmark = pytest.mark.slow
RANKS = 2


class Mlp(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate, self.up, self.down = nn.Linear(8, 10), nn.Linear(8, 10), nn.Linear(10, 8)

    def forward(self, x):
        return self.down(nn.functional.silu(self.gate(x)) * self.up(x))


def tensor_parallel(model, mesh):
    from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

    parallelize_module(
        model, mesh, {"gate": ColwiseParallel(), "up": ColwiseParallel(), "down": RowwiseParallel()}
    )


def fully_sharded(model, mesh):
    from torch.distributed.fsdp import fully_shard

    fully_shard(model, mesh=mesh)


def as_transformers_does(model, mesh):
    from transformers.distributed.tensor_parallel import ALL_PARALLEL_STYLES

    for layer, name in ((model.gate, "colwise"), (model.up, "colwise"), (model.down, "rowwise")):
        for parameter in ("weight", "bias"):
            ALL_PARALLEL_STYLES[name].shard_param(layer, parameter, mesh)
        ALL_PARALLEL_STYLES[name].install_forward(layer, mesh)


def one_rank(rank, folder, path):
    from torch.distributed.device_mesh import init_device_mesh

    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=RANKS)
    lib, mesh, launch, launches = (
        subtile.Library.open(path),
        init_device_mesh("cpu", (RANKS,)),
        emulator.launch,
        [],
    )
    emulator.launch = lambda *given, **keywords: launches.append(given[1]) or launch(*given, **keywords)
    for spread in (tensor_parallel, fully_sharded, as_transformers_does):
        for is_moved_first in (True, False):
            torch.manual_seed(0)
            theirs, x = Mlp(), torch.randn(2, 3, 8)
            ours = copy.deepcopy(theirs)
            move = partial(subtile.torch.accelerate, ours, lib, strict=True)
            for step in (move, partial(spread, ours, mesh))[:: 1 if is_moved_first else -1]:
                step()
            optimizers = [torch.optim.SGD(each.parameters(), 0.1) for each in (ours, theirs)]
            for _ in range(2):  # the second sees the first's gradients
                launches.clear()
                results = []
                for model, optimizer in zip((ours, theirs), optimizers, strict=True):
                    (y := model(given := x.clone().requires_grad_())).square().sum().backward()
                    optimizer.step(), optimizer.zero_grad()
                    results.append((y + 0, given.grad))
                assert_close(*results, rtol=1e-4, atol=1e-4)
                assert len(launches) >= 2 + 6, (spread, is_moved_first)
            with torch.no_grad():
                assert_close(ours(x) + 0, theirs(x), rtol=1e-4, atol=1e-3)
    distributed.destroy_process_group()


def test_tensor_parallelism_and_fsdp_train_alike(f32_lib, tmp_path):
    pytest.importorskip("transformers")
    multiprocessing.spawn(one_rank, (tmp_path, f32_lib._opened_with["path"]), RANKS)


@pytest.mark.judge
@pytest.mark.parametrize("where", ["cpu", "disk"])
@torch.no_grad()
def test_a_device_map_keeps_its_hooks(f32_lib, launches, tmp_path, where):
    accelerate = pytest.importorskip("accelerate")
    theirs, x = nn.Sequential(Mlp(), Mlp()), torch.randn(3, 8)
    placed = {"main_device": "cpu", "offload_dir": tmp_path, "force_hooks": True}
    ours = accelerate.dispatch_model(copy.deepcopy(theirs), {"0": "cpu", "1": where}, **placed)
    assert_close(subtile.torch.accelerate(ours, f32_lib, strict=True)(x), theirs(x))
    assert len(launches) == 2 + (3 if where == "disk" else 2)
    launches.clear()
    assert torch.equal(subtile.torch.restore(ours)(x), theirs(x)) and not launches


@pytest.mark.judge
def test_a_quantized_layer_keeps_its_device_maps_hook(lib, launches, tmp_path):
    hooks, seen = pytest.importorskip("accelerate.hooks"), []
    _, dense, x = quantized(lib, tmp_path, gptq)
    model, hook = write_checkpoint(tmp_path, gptq), hooks.AlignDevicesHook("cpu")
    hook.post_forward = lambda module, y: seen.append(y) or y
    hooks.add_hook_to_module(model[0], hook)
    assert torch.equal(subtile.torch.accelerate(model, lib, checkpoint=tmp_path)(x), dense(x))
    assert len(seen) == len(launches) == 1 and "u4" in launches[0]
    assert torch.equal(subtile.torch.restore(model)(x), dense(x)) and len(launches) == 1
