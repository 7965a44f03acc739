"""What each tile schedule asks of the host. `codegen.tiles` has the code that follows it."""

from subtile.contract.schedules.experts import Experts
from subtile.contract.schedules.one_tile import Grid, TileSchedule, WorkEstimate
from subtile.contract.schedules.problems import Problems
from subtile.contract.schedules.split_k import SplitK, SplitKEitherWay
from subtile.contract.schedules.stream_k import Sharing, StreamK
from subtile.contract.schedules.utility import UtilitySchedule
from subtile.contract.solution import Solution
from subtile.contract.utilities import UTILITIES

__all__ = ["SCHEDULES", "Grid", "Sharing", "StreamK", "TileSchedule", "WorkEstimate", "schedule_of"]

# A solution has the first that takes it.
_GEMMS = Experts(), Problems(), StreamK(), SplitKEitherWay(), SplitK(), TileSchedule()
SCHEDULES = {each.name: each for each in (*map(UtilitySchedule, UTILITIES.values()), *_GEMMS)}


def schedule_of(solution: Solution) -> TileSchedule:
    return next(schedule for schedule in SCHEDULES.values() if schedule.takes(solution))
