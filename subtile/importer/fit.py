"""One Tensile solution as the nearest shape that our geometry accepts."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

from subtile.base.errors import SubtileError
from subtile.base.rounding import ceil_div
from subtile.contract.keys import Shape, spell
from subtile.contract.solution import Solution
from subtile.geometry import Infeasible, plan
from subtile.importer.features import SpecKeys
from subtile.importer.logic import TensileSolution
from subtile.importer.memory_keys import memory_keys
from subtile.importer.problem import SpecDefaults
from subtile.target import TARGETS

_WAVE_GROUPS = ((2, 2), (4, 1), (1, 4), (2, 1), (1, 2), (1, 1), (4, 2), (2, 4))
_TILE_STEP = 16
_FULL_INSTRUCTION = 9  # values: M, N, K, blocks, blocks along M, the wave tile, the wave group


class Shaping(NamedTuple):
    """The spec keys that differ between the solutions of one file."""

    tile: Shape
    waves: tuple[int, int]
    mfma: Shape | Literal["none"] | None
    split_k: int
    techniques: tuple[tuple[str, Any], ...] = ()  # the spec keys of those that are kept


class Technique(NamedTuple):
    """A way in which Tensile runs a tile. To carry one over, give its row `spec_keys`."""

    is_used: Callable[[TensileSolution], object]
    change: str  # what the report says if it is lost
    detail: str  # what the spec's comment says; `{0}` is the solution
    spec_keys: Callable[[TensileSolution], SpecKeys] = lambda it: {}


TECHNIQUES = [
    Technique(
        lambda it: it.strategy == "StreamK",
        "Stream-K became one workgroup per tile",
        "was Stream-K",
        lambda it: {"stream_k": True},
    ),
    Technique(
        lambda it: it.strategy not in ("None", "StreamK"),
        "another TileProcessingStrategy became one workgroup per tile",
        "TileProcessingStrategy was {0.strategy:.40}",
    ),
    Technique(
        lambda it: it.global_split_u < 0 and it.strategy == "None",
        "automatic split-K became none",
        "split-K was automatic",
    ),
    Technique(
        lambda it: it.local_split_u > 1,
        "LocalSplitU dropped",
        "LocalSplitU was {0.local_split_u}",
        lambda it: {"waves_k": it.local_split_u},
    ),
    Technique(
        lambda it: it.is_hand_written, "custom kernel replaced by a generated one", "was a custom kernel"
    ),
]


class Fit(NamedTuple):
    shaping: Shaping
    changes: dict[str, str]  # each approximation, as the report and as the spec's comment say it


class Fitter:
    def __init__(self, defaults: SpecDefaults) -> None:
        self._base = defaults.base.with_keys(**defaults.features)
        self._outcomes: dict[Shaping, Infeasible | Shape] = {}  # the instruction, if it can be built
        self._nearest: dict[Shaping, Fit] = {}

    def fit(self, tensile: TensileSolution) -> Fit:
        """Find the nearest shape that can be built, or raise `SubtileError`."""
        wanted = read_shaping(tensile, TARGETS[self._base.target].wave_size)
        if wanted not in self._nearest:
            self._nearest[wanted] = self._nearest_to(wanted)
        shaping, changes = self._nearest[wanted]
        lost = {}
        for technique in (technique for technique in TECHNIQUES if technique.is_used(tensile)):
            keys = tuple(technique.spec_keys(tensile).items())
            if keys and not self._fault(kept := shaping._replace(techniques=shaping.techniques + keys)):
                shaping = kept
            else:
                lost[technique.change] = technique.detail.format(tensile)
        memory, dropped = memory_keys(tensile, TARGETS[self._base.target])
        lost |= {f"{key} left at its default": f"{key} had a value that we lack" for key in dropped}
        return Fit(shaping._replace(techniques=(*shaping.techniques, *memory.items())), lost | changes)

    def _nearest_to(self, wanted: Shaping) -> Fit:
        fault = self._fault(wanted)
        chosen = next((shaping for shaping in _nearby(wanted) if not self._fault(shaping)), None)
        if chosen is None:
            raise SubtileError(f"no similar tile can be built: {fault and fault.rule}")
        changes = {}
        if fault:
            derived = self._instruction(chosen)
            changes = _shape_changes(wanted, chosen._replace(mfma=chosen.mfma or derived), fault.rule)
        plain = chosen._replace(mfma=None)
        if chosen.mfma != "none" and not self._fault(plain) and self._instruction(plain) == chosen.mfma:
            chosen = plain
        return Fit(chosen, changes)

    def _instruction(self, shaping: Shaping) -> Shape:
        if isinstance(outcome := self._outcome(shaping), Infeasible):
            raise outcome
        return outcome

    def _solution(self, shaping: Shaping) -> Solution:
        keys = shaping._asdict()
        keys.update(keys.pop("techniques"))
        return self._base.with_keys(**keys)

    def _fault(self, shaping: Shaping) -> Infeasible | None:
        outcome = self._outcome(shaping)
        return outcome if isinstance(outcome, Infeasible) else None

    def _outcome(self, shaping: Shaping) -> Infeasible | Shape:
        if shaping not in self._outcomes:
            try:
                self._outcomes[shaping] = plan(self._solution(shaping)).info.instruction
            except Infeasible as why:
                self._outcomes[shaping] = why.with_traceback(None)
        return self._outcomes[shaping]


def read_shaping(tensile: TensileSolution, wave_size: int) -> Shaping:
    """Read the shape as the file has it, whether or not we can build it."""
    instruction = tensile.matrix_instruction if tensile.enable_matrix_instruction else ()
    mfma: Shape | Literal["none"]
    if len(instruction) >= 4:
        full = len(instruction) == _FULL_INSTRUCTION
        group = instruction[7:] if full else tensile.wave_group or _early_wave_group(tensile, wave_size)
        wave_tile = instruction[5:7] if full else tensile.wave_tile
        # The tile of an instruction with several blocks cannot be derived from these.
        factors = (instruction[:2], wave_tile, group) if instruction[3] == 1 else ((),)
        mfma = (instruction[0], instruction[1], instruction[2])
    else:
        waves = max(1, math.prod(tensile.work_group[:2]) // wave_size)
        group = (2, waves // 2) if waves % 2 == 0 else (waves, 1)
        factors = (tensile.work_group[:2], tensile.thread_tile, (1, 1))
        mfma = "none"
    if len(group) != 2:
        raise SubtileError("MIWaveGroup is missing, or not a pair")
    if tensile.macro_tile0 and tensile.macro_tile1:
        m, n = tensile.macro_tile0, tensile.macro_tile1
    elif all(len(factor) == 2 for factor in factors):
        m, n = map(math.prod, zip(*factors, strict=True))
    else:
        raise SubtileError("MacroTile0 or MacroTile1 is missing, and cannot be derived")
    split_k = max(1, tensile.global_split_u) if tensile.strategy == "None" else 1
    return Shaping((m, n, tensile.depth_u), (group[0], group[1]), mfma, split_k)


def _early_wave_group(tensile: TensileSolution, wave_size: int) -> tuple[int, ...]:
    """Before `MIWaveGroup` existed, a wave took an instruction's rows of all its blocks from `WorkGroup`."""
    if len(tensile.work_group) < 2:
        return ()
    rows, _, _, blocks = tensile.matrix_instruction[:4]
    waves = max(1, math.prod(tensile.work_group[:2]) // wave_size)
    along_m = min(waves, max(1, tensile.work_group[0] // (rows * blocks)))
    return along_m, waves // along_m


def _nearby(wanted: Shaping) -> Iterator[Shaping]:
    """List the wanted shape, then others. The output tile and split-K matter most, so they change last."""
    m, n, k = wanted.tile
    depths = [k, *(k // divisor for divisor in (2, 4, 8, 16) if k % divisor == 0), 2 * k, 4 * k, 8 * k]
    sides = [(m, n), (_rounded(m), _rounded(n))]
    for _ in range(3):
        m, n = sides[-1]
        sides.append((_rounded(m // 2), n) if m > n else (m, _rounded(n // 2)))
    options = (wanted.split_k, 1), sides, (wanted.waves, *_WAVE_GROUPS), (wanted.mfma, None), depths
    for split_k, side, waves, mfma, depth in itertools.product(*options):
        yield Shaping((side[0], side[1], depth), waves, mfma, split_k)


def _rounded(extent: int) -> int:
    return max(1, ceil_div(extent, _TILE_STEP)) * _TILE_STEP


def _shape_changes(wanted: Shaping, chosen: Shaping, rule: str) -> dict[str, str]:
    parts = {
        "output tile changed": ("tile", wanted.tile[:2], chosen.tile[:2]),
        "unroll depth changed": ("depth", wanted.tile[2], chosen.tile[2]),
        "wave group changed": ("waves", wanted.waves, chosen.waves),
        "instruction changed": ("mfma", wanted.mfma, chosen.mfma),
        "split-K dropped": ("split_k", wanted.split_k, chosen.split_k),
    }
    changes = {change: f"{key} was {spell(old)}" for change, (key, old, new) in parts.items() if old != new}
    last = next(reversed(changes))
    return changes | {last: f"{changes[last]} ({rule})"}
