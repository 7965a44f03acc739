"""Which wave loads each part of A and B, and which computes each part of D."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from subtile.geometry import Plan
from subtile.geometry.operand import LdsRoute, Operand


def tile_map(plan: Plan) -> dict[str, Any]:
    solution = plan.solution
    return {
        "shape": solution.tuning.tile,
        "waves": solution.tuning.waves,
        "instruction": plan.mma.shape,
        "a": _operand(plan.a, plan),
        "b": _operand(plan.b, plan),
    }


def _operand(operand: Operand, plan: Plan) -> dict[str, Any]:
    """Rectangles are (row, k, rows, depth, label), where a row of B is a column of D."""
    if operand.lds is None:
        return {"tag": "pre-tiled" if operand.tiled else "direct", "loads": [], "subtiles": []}
    return {
        "tag": operand.lds.global_subtiles.tag,
        "loads": _rectangles(_loaders(operand, operand.lds, plan)),
        "subtiles": _subtiles(operand, operand.lds),
    }


def _loaders(operand: Operand, route: LdsRoute, plan: Plan) -> NDArray[np.int_]:
    """Find the wave that fetches each element, by row and K."""
    fill, bits = route.fill, operand.element.bits
    image = fill.image
    by_byte = np.full((fill.lines, image.panels * image.width), -1)
    wave, lane = np.broadcast_arrays(*np.ogrid[: plan.waves, : fill.wave_size])
    if route.by_descriptor:  # B's waves follow A's
        first = plan.a.lds.fill.line_waves if plan.a.lds and operand.axis else 0
        by_byte[:] = first + np.arange(fill.lines)[:, np.newaxis] // fill.block
    for load in () if route.by_descriptor else fill.loads():
        line, column = fill.source(wave, lane, load.line, load.panel)
        for byte in range(fill.chunk):
            by_byte[line, column + byte] = wave
    lines, length = (operand.rows, operand.tile_k) if operand.k_contiguous else (operand.tile_k, operand.rows)
    by_element = by_byte[:lines, np.arange(length) * bits // 8]
    return by_element if operand.k_contiguous else by_element.T


def _subtiles(operand: Operand, route: LdsRoute) -> list[list[int]]:
    subtiles = route.global_subtiles
    rows, columns = subtiles.mma_grid
    places = [subtiles.containing(row, column) for row in range(rows) for column in range(columns)]
    numbers = np.unique(places, axis=0, return_inverse=True)[1].reshape(rows, columns)
    per_element = numbers.repeat(operand.rows // rows, axis=0).repeat(operand.tile_k // columns, axis=1)
    return _rectangles(per_element)


def _rectangles(labels: NDArray[np.int_]) -> list[list[int]]:
    """Cut a grid wherever two neighbouring rows, or columns, differ at all."""
    row_edges, column_edges = (
        [0, *(np.flatnonzero(np.diff(labels, axis=axis).any(axis=1 - axis)) + 1).tolist(), labels.shape[axis]]
        for axis in (0, 1)
    )
    return [
        [top, left, bottom - top, right - left, int(labels[top, left])]
        for top, bottom in pairwise(row_edges)
        for left, right in pairwise(column_edges)
    ]
