"""Compiles the witnesses again: `python -m tests.witnesses.regenerate [PART_OF_NAME...]`.

It needs `pip install triton==3.9.0` and LLVM's `llvm-strip`, but no GPU, ROCm or torch.
"""

import json
import shutil
import subprocess
import sys

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.experimental.gluon._runtime import GluonASTSource

from tests.emulator.harness import wave_size
from tests.witnesses import tensor_sources, triton_sources
from tests.witnesses.catalogue import WITNESSES
from tests.witnesses.witness import BINARIES, LDS_SIZES


def compile_witness(witness):
    """The code object, and the bytes of LDS that it needs."""
    recipe = witness.recipe()
    function = getattr(triton_sources, recipe.function, None) or getattr(tensor_sources, recipe.function)
    signature = dict(zip(function.arg_names, recipe.signature, strict=False))
    hints = {}
    for index, kind in enumerate(recipe.signature):
        hints[index,] = [["tt.divisibility", 16]] if recipe.aligned and kind != "fp32" else []
        if recipe.buffers and kind.startswith("*"):
            hints[index,].append(["tt.pointer_range", 32])
    source = (GluonASTSource if function.is_gluon() else ASTSource)(
        function, signature | dict.fromkeys(recipe.constants, "constexpr"), recipe.constants, hints
    )
    with triton.knobs.amd.scope():
        if recipe.async_copy is not None:
            triton.knobs.amd.use_async_copy = recipe.async_copy
        triton.knobs.amd.use_expert_scheduling = recipe.expert
        options = {"num_warps": witness.waves, "enable_fp_fusion": True, **recipe.options}
        kernel = triton.compile(source, GPUTarget("hip", witness.target, wave_size(witness.target)), options)
    return kernel.asm["hsaco"], kernel.metadata.shared


def main(wanted):
    strip = (
        shutil.which("llvm-strip") or shutil.which("llvm-strip-22") or sys.exit("llvm-strip is not on PATH")
    )
    BINARIES.mkdir(exist_ok=True)
    lds_sizes = json.loads(LDS_SIZES.read_text()) if LDS_SIZES.exists() else {}
    for witness in WITNESSES:
        if not wanted or any(part in witness.name for part in wanted):
            path = BINARIES / f"{witness.name}.hsaco"
            code, lds_sizes[witness.name] = compile_witness(witness)
            path.write_bytes(code)
            subprocess.run([strip, "--strip-all", "--remove-section=.comment", path], check=True)
            print(path.name, flush=True)
    names = {witness.name for witness in WITNESSES}
    for path in BINARIES.glob("*.hsaco"):
        if path.stem not in names:
            path.unlink()
    kept = {name: size for name, size in sorted(lds_sizes.items()) if name in names}
    LDS_SIZES.write_text(json.dumps(kept, indent=1) + "\n")


if __name__ == "__main__":
    main(sys.argv[1:])
