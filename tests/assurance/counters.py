"""The counts that a wait asks for, read from its text in any architecture's spelling, and loosened in it."""

import re
from functools import cache
from typing import NamedTuple

_IN_BRACKETS = re.compile(r"(vm|lgkm)cnt\((\d+)\)")
_AS_OPERAND = re.compile(r"s_wait(?:cnt)?_(?:(load|store)cnt_(?=ds))?(\w+)cnt (?:null, )?(\w+)")


class Counters(NamedTuple):
    """By the stem of its name, the counter of each kind of access."""

    load: str
    store: str
    lds: str
    scalar: str
    capacities: dict
    wave_size: int
    loads_land_in_order: bool = True
    tensor: str = "tensor"


def counters_of(target):
    if target.startswith("gfx9"):
        return Counters("vm", "vm", "lgkm", "lgkm", {"vm": 63, "lgkm": 15}, 64)
    if target.startswith("gfx11"):
        return Counters("vm", "vs", "lgkm", "lgkm", {"vm": 63, "vs": 63, "lgkm": 63}, 32)
    capacities = {"load": 63, "store": 63, "ds": 63, "km": 31, "tensor": 63, "x": 63}
    return Counters("load", "store", "ds", "km", capacities, 32, False)


@cache
def counts_in(text):
    if not (match := _AS_OPERAND.fullmatch(text)):
        return {name: int(count) for name, count in _IN_BRACKETS.findall(text)}
    upper, name, operand = match.groups()
    return {upper: int(operand, 0) >> 8, name: int(operand, 0) & 255} if upper else {name: int(operand, 0)}


def loosened(text, name):
    if not (match := _AS_OPERAND.fullmatch(text)):
        count = counts_in(text)[name]
        return text.replace(f"{name}cnt({count})", f"{name}cnt({count + 1})")
    return text[: match.start(3)] + str(int(match[3], 0) + (256 if name == match[1] else 1))
