"""SmolLM2's next token, from PyTorch and then with every Linear on the emulator.

    pip install '.[torch]' transformers    # in the clone's top folder
    subtile build && python next_token.py --target gfx950 [--int4]

With --int4 the weights are first rounded to 4 bits, and PyTorch runs the same values dequantised.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import torch
from safetensors.torch import save_file
from transformers import AutoModelForCausalLM, AutoTokenizer

import subtile

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GROUP = 32


def round_to_int4(model, folder):
    """The model keeps the dequantised weights, and the folder gets them as compressed-tensors packs them."""
    tensors = {}
    for name, layer in model.named_modules():
        if isinstance(layer, torch.nn.Linear):
            groups = layer.weight.float().unflatten(1, (-1, GROUP))
            scale = (groups.abs().amax(2, keepdim=True) / 7.5).clamp(min=1e-8).bfloat16()
            codes = (groups / scale).round().clamp(-8, 7)
            layer.weight = torch.nn.Parameter((codes * scale).flatten(1).bfloat16())
            nibbles = (codes.flatten(1) + 8).byte()
            tensors[f"{name}.weight_packed"] = (nibbles[:, ::2] | nibbles[:, 1::2] << 4).view(torch.int32)
            tensors[f"{name}.weight_scale"] = scale.squeeze(2)
    scheme = {"targets": ["Linear"], "weights": {"type": "int", "num_bits": 4, "group_size": GROUP}}
    config = {"quant_method": "compressed-tensors", "config_groups": {"all": scheme}}
    save_file(tensors, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps({"quantization_config": config}))


@torch.no_grad()
def next_logits(lib, prompt, int4):
    """PyTorch's, and subtile's."""
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.bfloat16)
    tokens = AutoTokenizer.from_pretrained(MODEL)(prompt, return_tensors="pt").input_ids
    with tempfile.TemporaryDirectory() as folder:
        if int4:
            round_to_int4(model, Path(folder))
        expected = model(tokens, logits_to_keep=1).logits[0, -1]
        subtile.torch.accelerate(model, lib, checkpoint=folder if int4 else None)
    return expected.float(), model(tokens, logits_to_keep=1).logits[0, -1].float()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("prompt", nargs="?", default="The capital of France is")
    parser.add_argument("--lib", default="out/lib")
    parser.add_argument("--target", default="gfx950")
    parser.add_argument("--int4", action="store_true")
    options = parser.parse_args()
    try:
        lib = subtile.Library.open(options.lib, options.target)
    except subtile.SubtileError as error:
        sys.exit(f"error: {error}")
    expected, found = next_logits(lib, options.prompt, options.int4)
    decode = AutoTokenizer.from_pretrained(MODEL).decode
    print(f"PyTorch: {decode(expected.argmax())!r}\nsubtile: {decode(found.argmax())!r}")
    print(f"logits differ by at most {(found - expected).abs().max():.3f}, and reach {expected.max():.1f}")
    sys.exit(int(found.argmax() != expected.argmax()))


if __name__ == "__main__":
    main()
