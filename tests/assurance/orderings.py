"""Decides from a recorded run whether a wait or a barrier was needed, without the emulator's checks.

It lists once which instructions depend on which: a load and the next user of its registers, a write-back
and the next atomic, and any two accesses to one byte of LDS of which one writes. A changed program is safe
on that run if its waits and barriers still order every pair. Of the emulator it uses only the path and the
addresses; what an instruction means, it reads from the text.
"""

import re
from collections import deque
from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from tests.assurance.counters import counts_in

_REGISTER = re.compile(r"\b([vas])(?:\[?(\d+)(?:-\d+\]|\b(?![:-]))|\[(\d+)(?:-\d+)?:(\d+)(?:-\d+)?\])")
_ACTS = ("s_wait", "s_barrier")
_KINDS = {"buffer_": "load", "global_": "load", "ds_": "lds", "s_load_": "scalar", "tensor_": "tensor"}
_UNCOUNTED = ("buffer_gl0_inv", "buffer_gl1_inv", "global_prefetch_b8")


class Meaning(NamedTuple):
    kind: (
        str | None
    )  # of access: "load", "store", "lds", "tensor", or "scalar" for loads that return in any order
    loaded: frozenset
    others: frozenset  # the registers that it names otherwise


@cache
def _meaning(text):
    mnemonic, _, operands = text.partition(" ")
    kind = next((kind for prefix, kind in _KINDS.items() if mnemonic.startswith(prefix)), None)
    only_writes = (
        "_store" in mnemonic
        or mnemonic == "global_wb"
        or ("_atomic" in mnemonic and not re.search("glc|sc0|RETURN", text))
    )
    loads = kind and not only_writes and not re.search(r"_write|[ _]lds\b|_prefetch", text)
    destination, _, rest = operands.partition(",") if loads else ("", "", operands)
    kind = None if mnemonic in _UNCOUNTED else "store" if only_writes and kind == "load" else kind
    return Meaning(kind, _registers(destination), _registers(rest))


def _registers(text):
    runs = [(file, int(one or low), int(one or high)) for file, one, low, high in _REGISTER.findall(text)]
    return frozenset((file, index) for file, low, high in runs for index in range(low, high + 1))


class Workgroup:
    """One workgroup's run. Every executed instruction has a time, counted on from one wave to the next."""

    def __init__(self, program, waves, counters, publishes):
        """`program` lists the instructions' texts. A wave lists its steps, as (position, accesses).

        `publishes` says that an atomic tells other workgroups of the stores before it.
        """
        self._counters = counters
        self._events, uses, accesses = [], [], []
        self._length = 0
        for wave, steps in enumerate(waves):
            timed = [(time, *step) for time, step in enumerate(steps, self._length)]
            self._length += len(steps) + 1
            acting = [
                (t, at) for t, at, _ in timed if _meaning(program[at]).kind or program[at].startswith(_ACTS)
            ]
            self._events.append((timed[0][0], acting, self._length - 1))
            uses += _register_uses(program, timed, counters) + _releases(program, timed, publishes)
            accesses += _lds_accesses(program, timed, wave)
        within, between = _lds_conflicts(accesses)
        self._within = np.array(uses + within, int).reshape(-1, 2).T
        self._between = np.array(between, int).reshape(-1, 2).T

    def unordered(self, program):
        """How many dependent pairs this program, which may be a changed one, leaves in doubt."""
        done, signals, passed = np.zeros((3, self._length), int)
        crowded = 0
        for start, events, end in self._events:
            done[start:end] = end
            crowded += _replay(program, events, self._counters, done, signals[: end + 1], passed[: end + 1])
        earlier, later = self._within
        one, other = self._between
        ordered = (signals[done[one]] < passed[other]) | (signals[done[other]] < passed[one])
        unpaired = not set(signals - passed) <= {0, 1} or signals[-1] != passed[-1]
        return int((done[earlier] > later).sum() + (~ordered).sum() + unpaired + crowded)


def _replay(program, events, counters, done, signals, passed):
    """Notes when each access is sure to be complete, and the barriers signalled and passed at each time.

    Counts the tensor instructions that follow more in flight than Triton's LLVM allows.
    """
    crowded = 0
    queues = {name: deque() for name in (*counters.capacities, "scalar")}

    def retire(name, left, time):
        while len(queues[name]) > left:
            done[queues[name].popleft()] = time

    for time, position in events:
        text = program[position]
        if (kind := _meaning(text).kind) == "scalar":
            queues[kind].append(time)
        elif kind:
            name = getattr(counters, kind)
            crowded += kind == "tensor" and len(queues[name]) > 10
            retire(name, counters.capacities[name] - 1, time)  # a full counter stalls the wave
            queues[name].append(time)
        elif text.startswith("s_barrier"):
            signals[time:] += "_wait" not in text
            passed[time:] += "_signal" not in text
        for name, count in counts_in(text).items():
            if (name, count) == (counters.scalar, 0):
                retire("scalar", 0, time)
            if name != counters.scalar or not queues["scalar"]:
                retire(name, count, time)
    return crowded


def _register_uses(program, timed, counters):
    """(load, next use) for each loaded register. Loads that land in order may overwrite each other."""
    in_order = ("lds", "load") if counters.loads_land_in_order else ("lds",)
    uses, loading = set(), {}
    for time, position, _ in timed:
        meaning = _meaning(program[position])
        for register in (meaning.others | meaning.loaded) & loading.keys():
            load, kind = loading.pop(register)
            if register in meaning.others or kind != meaning.kind or kind not in in_order:
                uses.add((load, time))
        loading |= dict.fromkeys(meaning.loaded, (time, meaning.kind))
    return list(uses)


def _releases(program, timed, publishes):
    """(write-back or published store, next atomic): in LLVM's memory model the first completes first."""
    pairs, released = [], []
    for time, position, _ in timed:
        text = program[position]
        if text.startswith(("buffer_wbl2", "global_wb")) or (publishes and text.startswith("buffer_store")):
            released.append(time)
        elif text.startswith("buffer_atomic"):
            pairs += [(earlier, time) for earlier in released]
            released.clear()
    return pairs


class _Access(NamedTuple):
    time: int
    wave: int
    kind: str
    writes: bool
    cells: int  # a bit for each byte


def _lds_accesses(program, timed, wave):
    for time, position, accesses in timed:
        cells = {}  # by whether they are written
        for access in accesses:
            addresses = access.addresses if access.active is None else access.addresses[access.active]
            if access.space == "lds" and addresses.size:
                touched = np.zeros(addresses.max() + access.size, bool)
                touched[addresses.astype(int)[:, None] + np.arange(access.size)] = True
                bits = int.from_bytes(np.packbits(touched, bitorder="little"), "little")
                cells[access.is_write] = cells.get(access.is_write, 0) | bits
        yield from (_Access(time, wave, _meaning(program[position]).kind, *each) for each in cells.items())


def _lds_conflicts(accesses):
    within, between = [], []
    for first, second in combinations(accesses, 2):
        in_order = first.wave == second.wave and first.kind == second.kind
        if (first.writes or second.writes) and not in_order and first.cells & second.cells:
            (within if first.wave == second.wave else between).append((first.time, second.time))
    return within, between
