"""Counts of tiles, from the sizes in a kernel's arguments."""

from collections.abc import Sequence
from typing import Any

from subtile.codegen.arguments import Arguments
from subtile.codegen.symbolic import symbol
from subtile.contract.kernel import SIZE_LIMIT


def tiles_in(size: Any, side: int) -> Any:
    """Count the tiles that cover the M, N or K in a register."""
    return (symbol(size, SIZE_LIMIT) + side - 1) // side


def all_tiles(arguments: Arguments, tile: Sequence[int], each: int = 1) -> Any:
    """Count the tiles of the whole batch, `each` times over."""
    down, across = (tiles_in(arguments[size], side) for size, side in zip("mn", tile, strict=False))
    return symbol(arguments["batch"]) * each * down * across
