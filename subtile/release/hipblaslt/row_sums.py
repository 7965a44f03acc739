"""The kernels that hipBLASLt launches by name after one with a bias gradient of D.

It chooses one by N and the bias's type (`generateReductionCall`), and looks for it in the solution's shard.
"""

from functools import cache
from pathlib import Path

from subtile.codegen.tiles.row_sums import summing_kernel
from subtile.contract.arguments import argument, lay_out
from subtile.target import TARGETS
from subtile.toolchain import build_code_object, find_toolchain, listing
from subtile.toolchain.linker import kernels_in, link

_LAYOUT = lay_out(
    (
        *(argument(name, "pointer") for name in ("copy_of_d", "bias")),
        *(argument(name, "u32") for name in ("m", "n", "ld_copy_of_d")),
    )
)
_TYPE_LETTERS = {"f32": "S", "f16": "H", "bf16": "B"}
# Threads, threads along N, and rows for each thread.
_SHAPES = ((1024, 32, 4), (256, 1, 1), *((256, columns, 1) for columns in range(2, 33, 2)))


def add_summing_kernels(shard: Path, target: str) -> None:
    kernels = [*kernels_in(_code_object(target)), *kernels_in(shard.read_bytes())]
    link(kernels, target, find_toolchain(), shard)


@cache
def _code_object(target: str) -> bytes:
    kernels = [
        summing_kernel(
            f"Dijk_{letter}S_MT{threads // columns}x{columns}_VW{width}_Reduction",
            TARGETS[target],
            _LAYOUT,
            bias_type,
            rows=threads // columns * width,
            threads=threads,
        )
        for bias_type, letter in _TYPE_LETTERS.items()
        for threads, columns, width in _SHAPES
    ]
    return build_code_object(listing(kernels, target), target)
