"""A plan as plain data, for people and tools to read."""

from typing import Any

from subtile.contract.keys import spell
from subtile.geometry.direct_read import DirectRead
from subtile.geometry.operand import LdsRoute, Operand
from subtile.geometry.pipeline import Pipeline
from subtile.geometry.planner import Plan
from subtile.geometry.subtiles import Subtiles


def describe(plan: Any) -> dict[str, Any]:
    info = plan.info
    return {
        "name": plan.solution.name,
        "target": plan.solution.target,
        **(_gemm(plan) if isinstance(plan, Plan) else {}),
        "resources": info.resources._asdict(),
        "limits": info.limits._asdict(),
    }


def _gemm(plan: Plan) -> dict[str, Any]:
    mma, output, pipeline = plan.mma, plan.output, plan.pipeline
    return {
        "instruction": {
            "mnemonic": mma.atom.mnemonic if mma.atom.on_matrix_unit else "none",
            "shape": spell(mma.shape),
            "sums": mma.atom.accumulator.name,
            "cycles": mma.cycles,
            "per_step": mma.depth,
            "source_swap": mma.swapped,
        },
        "a": _operand(plan.a),
        "b": _operand(plan.b),
        "d": {
            "wave_tile": spell(output.wave_shape),
            "wave_mma_tiles": spell(output.tiles),
            "accumulators": output.accumulators,
            "batches": len(output.subtiles()),
            "stores": [{"row": run.row, "widths": [run.width, *run.edge_widths()]} for run in output.runs],
        },
        "pipeline": pipeline and _pipeline(pipeline),
        "twin": plan.unaligned and _pipeline(plan.unaligned.pipeline),
    }


def _pipeline(pipeline: Pipeline) -> dict[str, Any]:
    return {**pipeline._asdict(), "copy": pipeline.copy and pipeline.copy.name, "unroll": pipeline.unroll}


def _operand(operand: Operand) -> dict[str, Any]:
    lanes = operand.lanes
    described: dict[str, Any] = {
        "type": operand.element.name,
        "compute_type": operand.format.compute.name,
        "k_contiguous": operand.k_contiguous,
        "lanes": {"rows": lanes.rows, "k_groups": lanes.groups, "run": lanes.run, "runs": lanes.runs},
        "wave_mma_tiles": operand.tiles,
        "steps": operand.steps,
    }
    if operand.lds:
        described |= _lds_route(operand.lds)
    for key, direct in (("tiled" if operand.tiled else "direct", operand.direct), ("scales", operand.scales)):
        if direct:
            described[key] = _direct(direct)
    return described


def _lds_route(route: LdsRoute) -> dict[str, Any]:
    image, subtiles = route.fill.image, route.global_subtiles
    return {
        "global_read": {
            **_subtiles(subtiles),
            "subtile_count": subtiles.strips,
            "subtile_stride": subtiles.stride,
            "loads_per_wave": route.fill.load_count,
            "bytes_per_lane": route.fill.loaded,
            "lanes_along_line": None if route.by_descriptor else image.width // route.fill.chunk,
        },
        "lds": {
            "lines": image.lines,
            "panels": image.panels,
            "panel_width": image.width,
            "bytes": image.size,
            **({"padding": image.padding} if route.by_descriptor else {}),
            "swizzle": [field._asdict() for field in image.swizzle],
        },
        "local_read": {
            **_subtiles(route.local_subtiles),
            "route": route.read.route.value,
            "bytes_per_lane": route.read.reads(0, 0)[0].width,
            "row_interleave": route.read.interleave,
            "base_registers": len(route.bases.registers),
        },
    }


def _subtiles(subtiles: Subtiles) -> dict[str, Any]:
    return {
        "tag": subtiles.tag,
        "shape": spell(subtiles.shape),
        "mma_grid": spell(subtiles.mma_grid),
        "subtile_grid": list(subtiles.grid),
        "strip_bytes": subtiles.strip_bytes,
    }


def _direct(direct: DirectRead) -> dict[str, Any]:
    return {
        "loads_per_wave": len(direct.fetches()),
        "registers": direct.registers,
        "tiles_per_register": spell(direct.packing),
        "lds_bytes": direct.fill.image.size if direct.fill else 0,
    }
