"""The real vLLM, through the plugin's entry point, against transformers. It needs the `vllm` extra."""

import json
import os
import subprocess
import sys
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path

import pytest

import subtile.vllm
from tests.vllm.engine import NEW_TOKENS

needs_vllm = pytest.mark.skipif(not find_spec("vllm"), reason="it needs a venv with the `vllm` extra")
# The model, its quantization, what the layers' kernels are named, and the error allowed in log-probabilities.
CASES = {
    "dense": ("llama", None, "gemm_bf16_bf16", 0.03),
    "moe": ("mixtral", None, "gemm_bf16_bf16", 0.03),
    "int4": ("llama", "W4A16", "gemm_u4", 0.03),
    "fp8": ("llama", "FP8_DYNAMIC", "gemm_fp8", 0.15),
    "fp8 moe": ("mixtral", "blocks", "gemm_fp8", 0.15),
}


def write(case, folder):
    """Write a checkpoint and two prompts, and give transformers' greedy tokens and their logits."""
    import torch
    import transformers

    from tests.torch.quantizing import write_block_fp8_experts, write_compressed
    from tests.torch.small_models import build

    kind, scheme = CASES[case][:2]
    model = build(kind, num_key_value_heads=4, initializer_range=0.05)  # K and V are whole blocks
    if scheme == "blocks":
        write_block_fp8_experts(model, folder)
    else:
        write_compressed(model, folder, {scheme: ["Linear"]}) if scheme else model.save_pretrained(folder)
    judge, tokens = transformers.AutoModelForCausalLM.from_pretrained(folder), torch.randint(64, (100, 4))
    with torch.no_grad():
        for _ in range(NEW_TOKENS):
            logits = judge(tokens).logits[:, -NEW_TOKENS:].float()
            tokens = torch.cat([tokens, logits[:, -1:].argmax(-1)], 1)
    # Random weights often give near ties, which any rounding decides. These prompts have the fewest.
    clearest = -logits.topk(2).values.diff().flatten(1).amax(1)
    chosen = clearest.topk(2).indices
    (folder / "prompts.json").write_text(json.dumps(tokens[chosen, :-NEW_TOKENS].tolist()))
    return tokens[chosen, -NEW_TOKENS:].tolist(), logits[chosen]


def run(home, mode, folders, **variables):
    (metadata := home / "host-0.dist-info").mkdir(exist_ok=True)
    (metadata / "METADATA").write_text("Name: host\nVersion: 0\n")
    (metadata / "entry_points.txt").write_text("[vllm.platform_plugins]\nhost = tests.vllm.host:platform\n")
    variables = {"VLLM_SUBTILE": "gfx950", "VLLM_ENABLE_V1_MULTIPROCESSING": "0"} | variables
    variables |= {"VLLM_CACHE_ROOT": str(home / "vllm"), "SUBTILE_CACHE": str(home / "subtile")}
    variables |= {"VLLM_HOST_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo", "VLLM_NO_USAGE_STATS": "1"}
    variables |= {"HF_HUB_OFFLINE": "1", "PYTHONPATH": f"{home}{os.pathsep}{Path(__file__).parents[2]}"}
    command = [sys.executable, "-m", "tests.vllm.engine", mode, *folders]
    subprocess.run(command, env=os.environ | variables, check=True)
    return [json.loads((folder / "found.json").read_text()) for folder in folders]


def check(case, expected, found):
    (kind, _, prefix, allowed), (tokens, logits) = CASES[case], expected
    assert found["tokens"] == tokens
    assert (logits.new_tensor(found["logprobs"]) - logits.log_softmax(-1)).norm() < allowed * logits.norm()
    # QKV, the output, gate and up, and down; the head, and any router.
    gemms = [name for name in found["kernels"] if name.startswith("gemm")]
    assert len(gemms) == NEW_TOKENS * (5 + (kind == "mixtral"))
    assert sum(name.startswith(prefix) for name in gemms) >= NEW_TOKENS * 4


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="module")
def eager(home):
    assert entry_points(group="vllm.general_plugins", name="subtile"), "subtile must be installed"
    expected = [write(case, home / case) for case in CASES]
    found = run(home, "eager", [home / case for case in CASES])
    return dict(zip(CASES, zip(expected, found, strict=True), strict=True))


@pytest.mark.slow
@needs_vllm
@pytest.mark.parametrize("case", CASES)
def test_the_greedy_tokens_are_those_of_transformers(eager, case):
    check(case, *eager[case])


@pytest.mark.slow
@needs_vllm
def test_compiled_and_batch_invariant(home, tmp_path):
    cases = {case: write(case, tmp_path / case) for case in ("int4", "moe")}
    results = run(home, "compiled", [tmp_path / case for case in cases], VLLM_BATCH_INVARIANT="1")
    for (case, expected), found in zip(cases.items(), results, strict=True):
        check(case, expected, found)
        assert found["alone"]["logprobs"][0] == found["logprobs"][0]
        _, library, *formats = found["cache key"]
        assert json.loads(library) == {"target": "gfx950", "batch_invariant": True} and len(formats) == 4


@pytest.mark.parametrize("value", ["", "0", "False"])
def test_switched_off_it_does_nothing(monkeypatch, value):
    monkeypatch.setenv("VLLM_SUBTILE", value)
    monkeypatch.setattr(subtile.vllm, "version", pytest.fail)
    subtile.vllm.register()


def test_another_vllm_is_refused(monkeypatch):
    monkeypatch.setenv("VLLM_SUBTILE", "1")
    monkeypatch.setattr(subtile.vllm, "version", lambda name: "0.37.0")
    with pytest.raises(subtile.SubtileError, match=r"needs vLLM 0\.36\.\*, not 0\.37\.0"):
        subtile.vllm.register()
