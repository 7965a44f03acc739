"""How a Tensile solution uses the memory system, as spec keys. Those at our default are left out."""

from collections.abc import Iterator
from typing import Any

from subtile.contract.tuning import CACHE_HINTS, TUNING_KEYS
from subtile.importer.logic import TensileSolution
from subtile.target import Target

_BEFORE_GFX942 = ("default", "sc1", "nt", "nt_sc1")  # none, glc, slc and both
_ON_GFX1250 = 2 * CACHE_HINTS[:4]  # only a scope, as TensileLite's `decodeNonTemporal` has it
_AUTOMATIC = {"dies": -1, "tile_band": 0}


def memory_keys(tensile: TensileSolution, target: Target) -> tuple[dict[str, Any], list[str]]:
    """Give the keys that carry over, and name those whose values have no counterpart."""
    kept, lost = {}, []
    for key, value in _stated(tensile, target):
        default = target.xcds if key == "dies" else TUNING_KEYS[key].default
        if value not in (None, default, _AUTOMATIC.get(key)):
            if value in TUNING_KEYS[key].values:  # type: ignore[operator]
                kept[key] = value
            else:
                lost.append(key)
    return kept, lost + ["stagger's axis"] * ("stagger" in kept and tensile.stagger_u_mapping != 0)


def _stated(tensile: TensileSolution, target: Target) -> Iterator[tuple[str, Any]]:
    yield "dies", tensile.dies
    yield "tile_band", tensile.work_group_mapping
    if tensile.stagger_u:
        yield "stagger", tensile.stagger_u
        yield "stagger_stride", max(tensile.stagger_u_stride, 1)  # which both round up to a tile of K
    hints = dict(enumerate(_hints_by_number(target)))
    for matrix in "abcd":
        number = getattr(tensile, f"non_temporal_{matrix}")
        yield f"cache_{matrix}", hints.get(number, str(number))
    if target.arch.preloads_arguments:
        yield "preload_arguments", tensile.preload_kern_args


def _hints_by_number(target: Target) -> tuple[str, ...]:
    if target.name == "gfx1250":
        return _ON_GFX1250
    return _BEFORE_GFX942 if target.arch.cache_bits else CACHE_HINTS
