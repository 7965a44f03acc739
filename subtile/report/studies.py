"""All that the page draws of one kernel, as compressed JSON that the browser opens only on demand."""

import json
import zlib
from operator import itemgetter
from typing import Any

from subtile.base.errors import SubtileError
from subtile.contract.kernel import KernelInfo
from subtile.cycles import Phase, Profile
from subtile.cycles.figures import Event, LoopProfile
from subtile.cycles.schedule import Cause
from subtile.cycles.text import KIND_NAMES
from subtile.geometry import Plan, plan
from subtile.report.tile_map import tile_map
from subtile.tune.profiling import profile_kernel, steady_k

_MOST_BANK_MAPS = 4


def study(info: KernelInfo, code_object: bytes) -> bytes:
    """Pack a kernel's pictures. If the emulator stops it, the fault takes the place of its timing."""
    planned = plan(info.solution)
    document: dict[str, Any] = {
        "tile": tile_map(planned) if isinstance(planned, Plan) else None,
        "k": steady_k(info),
    }
    try:
        document |= _timing(profile_kernel(info, code_object))
    except SubtileError as fault:
        document["fault"] = str(fault)
    return zlib.compress(json.dumps(document, separators=(",", ":")).encode())


def headline(packed: bytes) -> tuple[float | None, float | None, int | None]:
    """Read the main loop's MFMA utilisation, other instructions per MFMA, and cycles of bank conflicts."""
    loop = json.loads(zlib.decompress(packed)).get("loop") or {}
    return loop.get("utilisation"), loop.get("othersPerMfma"), loop.get("conflicts")


def _timing(profile: Profile) -> dict[str, Any]:
    phases = {"prologue": profile.prologue, "loop": profile.loop, "epilogue": profile.epilogue}
    return {
        "workgroups": profile.workgroups,
        "phases": {name: _phase(phase) for name, phase in phases.items()},
        "loop": profile.main_loop and _loop(profile.main_loop),
    }


def _phase(phase: Phase) -> dict[str, Any]:
    parts = {"MFMA": phase.matrix_cycles} | {str(cause): cycles for cause, cycles in phase.stalls.items()}
    return {"cycles": phase.cycles, "parts": {name: round(cycles) for name, cycles in parts.items()}}


def _loop(loop: LoopProfile) -> dict[str, Any]:
    ratio = loop.counts.others_per_mfma
    return {
        "utilisation": round(loop.steady.utilisation, 4) if loop.counts.mfmas else None,
        "othersPerMfma": ratio and round(ratio, 3),
        "longestRun": loop.counts.longest_run if loop.counts.mfmas else None,
        "conflicts": loop.conflict_cycles,
        "cycles": loop.timeline_cycles,
        "events": list(map(_event, loop.timeline)),
        "banks": _bank_maps(loop.timeline),
    }


def _event(event: Event) -> list[Any]:
    operation = event.operation
    # Waiting for its own previous MFMA, or for an issue slot, is a wave's normal state.
    held = 0 if event.cause in (Cause.MATRIX_UNIT, Cause.ISSUE) else event.held
    return [KIND_NAMES[operation.kind], event.issued, operation.cycles, held, event.cause, operation.text]


def _bank_maps(timeline: tuple[Event, ...]) -> list[dict[str, Any]]:
    """List the loop's distinct patterns of LDS access: those with conflicts first, then the most used."""
    maps: dict[str, dict[str, Any]] = {}
    for event in timeline:
        if event.lds and event.lds.phases:
            opcode = event.operation.text.partition(" ")[0]
            phases = [[phase.get(bank, []) for bank in range(event.lds.banks)] for phase in event.lds.phases]
            fresh = {"opcode": opcode, "conflicts": event.lds.conflict_cycles, "phases": phases, "uses": 0}
            maps.setdefault(repr((opcode, phases)), fresh)["uses"] += 1
    return sorted(maps.values(), key=itemgetter("conflicts", "uses"), reverse=True)[:_MOST_BANK_MAPS]
