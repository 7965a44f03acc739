"""The software pipeline. It orders instructions, and knows nothing of what they compute."""

from subtile.codegen.mainloop.schedule.loop import fold, interleave
from subtile.codegen.mainloop.schedule.ramp import behind_loads, on_demand, prologue
from subtile.codegen.mainloop.schedule.timing import TileWork, TimedItem, Unit, alternate, timetable

__all__ = [
    "TileWork",
    "TimedItem",
    "Unit",
    "alternate",
    "behind_loads",
    "fold",
    "interleave",
    "on_demand",
    "prologue",
    "timetable",
]
