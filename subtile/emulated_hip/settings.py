"""What the user chooses about the emulated GPU."""

from typing import NamedTuple

ARENA_BYTES = 64 << 30  # of address space, or half of `ulimit -v`; only pages that are touched take memory
REPORTS = ("unwritten", "leak")  # mistakes that are printed, and fail no call


class Settings(NamedTuple):
    target: str
    compute_units: int | None = None  # the target's usual number
    devices: int = 1
    memory: int = 16 << 30  # the most bytes that may be allocated at once
    deferred: bool = False  # work waits in its stream until the program waits for it
    replay: bool = False  # repeated launches of the program's own kernels are not emulated again
    unchecked: tuple[str, ...] = ()  # the emulator's checks that are off
    reports: tuple[str, ...] = ()  # those of `REPORTS` that are on
    trace: str | None = None  # a file that gets a line of JSON for each call
