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

_CAPACITY = {"vm": 63, "lgkm": 15}
_REGISTER = re.compile(r"\b([vas])(?:(\d+)\b|\[(\d+):(\d+)\])")
_ACTS = ("s_waitcnt", "s_barrier")


class Meaning(NamedTuple):
    queue: str | None  # "vm", "lgkm", or "scalar" for loads that return in any order
    loaded: frozenset
    others: frozenset  # the registers that it names otherwise


@cache
def _meaning(text):
    mnemonic, _, operands = text.partition(" ")
    queues = {"buffer_": "vm", "global_": "vm", "ds_": "lgkm", "s_load_": "scalar"}
    queue = next((queue for prefix, queue in queues.items() if mnemonic.startswith(prefix)), None)
    loads = queue and not re.search(r"_store|_write| lds\b", text)
    destination, _, rest = operands.partition(",") if loads else ("", "", operands)
    return Meaning(queue, _registers(destination), _registers(rest))


def _registers(text):
    runs = [(file, int(one or low), int(one or high)) for file, one, low, high in _REGISTER.findall(text)]
    return frozenset((file, index) for file, low, high in runs for index in range(low, high + 1))


class Workgroup:
    """One workgroup's run. Every executed instruction has a time, counted on from one wave to the next."""

    def __init__(self, program, waves):
        """`program` lists the instructions' texts. A wave lists its steps, as (position, accesses)."""
        self._events, uses, accesses = [], [], []
        self._length = 0
        for wave, steps in enumerate(waves):
            timed = [(time, *step) for time, step in enumerate(steps, self._length)]
            self._length += len(steps) + 1
            acting = [
                (t, at) for t, at, _ in timed if _meaning(program[at]).queue or program[at].startswith(_ACTS)
            ]
            self._events.append((timed[0][0], acting, self._length - 1))
            uses += _register_uses(program, timed) + _releases(program, timed)
            accesses += _lds_accesses(program, timed, wave)
        within, between = _lds_conflicts(accesses)
        self._within = np.array(uses + within, int).reshape(-1, 2).T
        self._between = np.array(between, int).reshape(-1, 2).T

    def unordered(self, program):
        """How many dependent pairs this program, which may be a changed one, leaves in doubt."""
        done, barriers = np.zeros(self._length, int), np.zeros(self._length, int)
        for start, events, end in self._events:
            done[start:end] = end
            _replay(program, events, done, barriers[: end + 1])
        earlier, later = self._within
        one, other = self._between
        ordered = (barriers[done[one]] < barriers[other]) | (barriers[done[other]] < barriers[one])
        return int((done[earlier] > later).sum() + (~ordered).sum())


def _replay(program, events, done, barriers):
    """Notes when each access is sure to be complete, and the barriers passed at each time."""
    queues = {"vm": deque(), "lgkm": deque(), "scalar": deque()}

    def retire(name, left, time):
        while len(queues[name]) > left:
            done[queues[name].popleft()] = time

    for time, position in events:
        text = program[position]
        if queue := _meaning(text).queue:
            if queue in _CAPACITY:
                retire(queue, _CAPACITY[queue] - 1, time)  # a full counter stalls the wave
            queues[queue].append(time)
        elif text == "s_barrier":
            barriers[time:] += 1
        for name, count in re.findall(r"(vm|lgkm)cnt\((\d+)\)", text):
            if (name, count) == ("lgkm", "0"):
                retire("scalar", 0, time)
            if name == "vm" or not queues["scalar"]:
                retire(name, int(count), time)


def _register_uses(program, timed):
    """(load, next use) for each loaded register. Loads of one queue land in order, so they may overwrite."""
    uses, loading = set(), {}
    for time, position, _ in timed:
        meaning = _meaning(program[position])
        for register in (meaning.others | meaning.loaded) & loading.keys():
            load, queue = loading.pop(register)
            if register in meaning.others or queue != meaning.queue or queue == "scalar":
                uses.add((load, time))
        loading |= dict.fromkeys(meaning.loaded, (time, meaning.queue))
    return list(uses)


def _releases(program, timed):
    """(write-back, next atomic): LLVM's memory model has the first complete before the second starts."""
    pairs, write_backs = [], []
    for time, position, _ in timed:
        if program[position].startswith("buffer_wbl2"):
            write_backs.append(time)
        elif program[position].startswith("buffer_atomic"):
            pairs += [(earlier, time) for earlier in write_backs]
            write_backs.clear()
    return pairs


class _Access(NamedTuple):
    time: int
    wave: int
    queue: str
    writes: bool
    cells: int  # a bit for each byte


def _lds_accesses(program, timed, wave):
    for time, position, accesses in timed:
        for access in accesses:
            addresses = access.addresses if access.active is None else access.addresses[access.active]
            if access.space == "lds" and addresses.size:
                touched = np.zeros(addresses.max() + access.size, bool)
                touched[addresses.astype(int)[:, None] + np.arange(access.size)] = True
                cells = int.from_bytes(np.packbits(touched, bitorder="little"), "little")
                yield _Access(time, wave, _meaning(program[position]).queue, access.is_write, cells)


def _lds_conflicts(accesses):
    within, between = [], []
    for first, second in combinations(accesses, 2):
        in_order = first.wave == second.wave and first.queue == second.queue
        if (first.writes or second.writes) and not in_order and first.cells & second.cells:
            (within if first.wave == second.wave else between).append((first.time, second.time))
    return within, between
