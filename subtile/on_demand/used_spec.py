"""The spec of what a library has served, for building ahead of time."""

from pathlib import Path

from subtile.base.errors import SubtileError, lacking
from subtile.base.user_files import write_output
from subtile.contract.keys import Shape
from subtile.contract.solution import Solution
from subtile.target import TARGETS


def write_used_spec(path: Path, served: dict[tuple[Solution, int], set[Shape]]) -> None:
    """`served` has the sizes of each solution, by the compute units that it was selected for."""
    try:
        from subtile.tune.tuned_spec import check_is_unedited, used_spec_text
    except ModuleNotFoundError as error:
        raise lacking("write_spec", str(error.name)) from error

    preferences = {
        (x, 0 if units == TARGETS[x.target].compute_units else units): sizes
        for (x, units), sizes in served.items()
    }
    if not preferences:
        raise SubtileError("the library has served no kernel yet, so there is no spec to write")
    if path.is_file():
        check_is_unedited(path)
    write_output(path, used_spec_text(preferences).encode())
