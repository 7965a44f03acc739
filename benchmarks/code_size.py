"""Our kernels' bytes against stock ones of the same tile: `python -m benchmarks.code_size HIPBLASLT_FOLDER`.

Both have every activation and bias type, and an alpha vector. The figures are the same on any machine.
Exits with 1 if the greatest ratio is 2% over `BASELINE`.
"""

import argparse
import statistics
import sys
from itertools import pairwise
from pathlib import Path

import msgpack

from benchmarks.kernel_quality import code_object
from subtile.base.errors import SubtileError
from subtile.cli.common import print_table
from subtile.contract.keys import spell
from subtile.contract.solution import Solution
from subtile.geometry import Infeasible
from subtile.release.tensile.stock import Stock
from subtile.toolchain.bundle import unbundle
from subtile.toolchain.elf import Elf

TARGET = "gfx1201"
SHARD = f"TensileLibrary_HH_HH_HA_Bias_SAV_UA_Type_HH_HPA_Contraction_l_Alik_Bljk_Cijk_Dijk_{TARGET}"
ALIGNMENT = 256
MMA_SIDE = 16
BASELINE = 0.47  # against hipBLASLt 7.2.4


def kernel_bytes(image):
    """Stock symbols have no size, so this is the distance to the next kernel, less the most padding."""
    elf = Elf(image)
    text = elf.section(".text")
    starts = sorted((elf.symbols[name].address, name) for name in elf.kernels)
    ends = [*starts, (text.address + text.size, "")]
    return {name: end - start - ALIGNMENT for (start, name), (end, _) in pairwise(ends)}


def smallest_stock(folder):
    """The least bytes for each tile and group of waves."""
    (image,) = unbundle((folder / f"{SHARD}.co").read_bytes()).values()
    sizes, smallest = kernel_bytes(image), {}
    for record in msgpack.unpackb((folder / f"{SHARD}.dat").read_bytes(), strict_map_key=False)["solutions"]:
        mapping, size = record["sizeMapping"], sizes[record["kernelName"]]
        waves_m = mapping["workGroup"][0] // MMA_SIDE
        key = (*mapping["macroTile"][:2], mapping["depthU"]), (waves_m, mapping["waveNum"] // waves_m)
        smallest[key] = min(size, smallest.get(key, size))
    return smallest


def our_size(tile, waves):
    epilogue = {"bias": "any", "activation": "any", "alpha_vector": True}
    solution = Solution.of(TARGET, "f16", "f16", "f16", "TN", tile, waves, **epilogue)
    try:
        return Elf(code_object(solution)).symbols[solution.name].size
    except Infeasible:
        return None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hipblaslt", type=Path, help="the folder of its TensileLibrary files, or a prefix")
    try:
        stock = smallest_stock(Stock(parser.parse_args().hipblaslt).folder)
    except (SubtileError, OSError) as error:
        sys.exit(f"error: {error}")
    pairs = {key: (ours, stock[key]) for key in sorted(stock) if (ours := our_size(*key))}
    rows = [
        (spell(tile), spell(waves), f"{ours:,}", f"{theirs:,}", f"{ours / theirs:.2f}")
        for (tile, waves), (ours, theirs) in pairs.items()
    ]
    print_table([("f16 TN tile", "waves", "subtile", "smallest stock", "ratio"), *rows])
    ratios = [ours / theirs for ours, theirs in pairs.values()]
    print(f"{len(pairs)} of {len(stock)} fit. Median {statistics.median(ratios):.2f}, most {max(ratios):.2f}")
    sys.exit(max(ratios) > 1.02 * BASELINE)


if __name__ == "__main__":
    main()
