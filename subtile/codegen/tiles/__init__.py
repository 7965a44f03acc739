"""Tile schedules: which work a workgroup does next, and where its sums go."""

from subtile.codegen.tiles.experts import ExpertTiles
from subtile.codegen.tiles.one_tile import OneTile
from subtile.codegen.tiles.problems import Problems
from subtile.codegen.tiles.reductions import Reductions
from subtile.codegen.tiles.split_k import Reducer, SplitK, SplitKEitherWay
from subtile.codegen.tiles.stream_k import StreamK

__all__ = ["UNITS", "OneTile"]

# By the units that `contract.launch` gives a solution's kernels.
UNITS: dict[str, type[OneTile]] = {
    "one_tile": OneTile,
    "split_k": SplitK,
    "split_k_either_way": SplitKEitherWay,
    "stream_k": StreamK,
    "problems": Problems,
    "experts": ExpertTiles,
    "reducer": Reducer,
    "reductions": Reductions,
}
