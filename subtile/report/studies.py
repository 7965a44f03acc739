"""All that the page draws of one kernel, as compressed JSON that the browser opens only on demand."""

import json
import zlib
from collections.abc import Mapping
from operator import itemgetter
from typing import Any

from subtile.base.errors import SubtileError
from subtile.contract.kernel import KernelInfo
from subtile.contract.keys import spell
from subtile.contract.unit import Sizes
from subtile.cycles import Phase, Profile
from subtile.cycles.figures import Event, LoopProfile
from subtile.cycles.schedule import Cause
from subtile.cycles.text import KIND_NAMES
from subtile.debug.listings import Listing, with_origins
from subtile.debug.stalls import timed_lines
from subtile.geometry import Plan, plan
from subtile.report.tile_map import tile_map
from subtile.runtime.bench import dense_problem
from subtile.runtime.problem import broken_limit
from subtile.tune.profiling import profile_kernel, steady_k
from subtile.tune.roofline import Roofline

_MOST_BANK_MAPS = 4
_SIDE = 8192  # of the roofline's weights
_TOKENS = (1, 4, 16, 64, 256, 1024, _SIDE)
_MOST_DECODED = 64  # tokens


def study(info: KernelInfo, code_object: bytes, listings: Mapping[str, Listing]) -> bytes:
    """Pack a kernel's pictures. If the emulator stops it, the fault takes the place of its timing."""
    planned = plan(info.solution)
    document: dict[str, Any] = {
        "tile": tile_map(planned) if isinstance(planned, Plan) else None,
        "k": steady_k(info),
    }
    try:
        profile = profile_kernel(info, code_object)
        lines = timed_lines(listings[info.solution.name], profile.stalls)
        document |= _timing(profile) | {"roofline": _roofline(info)}
        document["listing"] = [
            [text, origin, *stalls] if stalls else [text] for text, origin, stalls in lines
        ]
    except SubtileError as fault:
        document["fault"] = with_origins(str(fault), listings)
    return zlib.compress(json.dumps(document, separators=(",", ":")).encode())


def headline(packed: bytes | None) -> tuple[Any, ...]:
    """Read the figures that the table shows: the main loop's three, and the roofline's two."""
    document = json.loads(zlib.decompress(packed)) if packed else {}
    loop, own = document.get("loop") or {}, (document.get("roofline") or {}).get("own", {})
    return *map(loop.get, ("utilisation", "othersPerMfma", "conflicts")), own.get("share"), own.get("bound")


def _roofline(info: KernelInfo) -> dict[str, Any] | None:
    """Sweep the tokens, along the tile's shorter side. A short side is made for so many."""
    m, n, _ = info.solution.tuning.tile
    own, points = min(m, n) if min(m, n) <= _MOST_DECODED else _SIDE, {}
    for tokens in sorted({own, *_TOKENS}):
        size = (tokens, _SIDE, _SIDE) if m < n else (_SIDE, tokens, _SIDE)
        if broken_limit(info, dense_problem(info, *size, 1)):
            continue
        roof = Roofline.of(info, Sizes(*size))
        points[tokens] = {
            "size": spell(size),
            "intensity": roof.flops / roof.bytes,
            "tflops": roof.tflops,
            "share": round(roof.share, 4),
            "bound": "bytes" if roof.is_bound_by_bytes else "multiplies",
            "summary": str(roof),
        }
    if not points:
        return None
    peaks = {"tflops": roof.peak_tflops, "tbPerS": roof.peak_tb_per_s}
    return peaks | {"points": [*points.values()], "own": points[min(points, key=lambda x: abs(x - own))]}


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
