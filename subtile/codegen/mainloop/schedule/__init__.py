"""The software pipeline. It orders instructions, and knows nothing of what they compute."""

from subtile.codegen.mainloop.schedule.loop import fold, interleave
from subtile.codegen.mainloop.schedule.ramp import behind_loads, on_demand, prologue
from subtile.codegen.mainloop.schedule.timing import Event, TileWork, Unit, alternate, timetable

__all__ = [
    "Event",
    "TileWork",
    "Unit",
    "alternate",
    "behind_loads",
    "fold",
    "interleave",
    "on_demand",
    "prologue",
    "timetable",
]
