"""What a user can choose about a build. None of it but `llvm` changes the bytes that come out."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from subtile.base.errors import SubtileError
from subtile.base.target_ids import processor_of
from subtile.target import TARGETS

DEVICES = ("emulator", "hip")
DEFAULT_CACHE_SIZE = "10G"
MAX_JOBS = 1024


def processors() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def parse_size(text: str) -> int:
    match = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) *(?:([KMGT])I?)?B?", text.strip().upper())
    if not match:
        raise SubtileError(f"{text!r} is not a size such as 500M or 10G")
    return int(float(match[1]) * 1024 ** " KMGT".index(match[2] or " "))


def parse_mnk(text: str) -> tuple[int, int, int]:
    match = re.fullmatch(r"(\d{1,18})x(\d{1,18})x(\d{1,18})", text.strip().lower())
    if not match:
        raise SubtileError(f"{text!r} is not a size such as 4096x4096x1024 (MxNxK)")
    return int(match[1]), int(match[2]), int(match[3])


@dataclass(frozen=True)
class Options:
    project: Path = Path()
    out: Path | None = None
    targets: tuple[str, ...] = ()  # none means all that the specs name
    jobs: int = field(default_factory=processors)
    cache: str | None = None  # a shared folder or fsspec URL, behind the one in `out`
    cache_size: int = parse_size(DEFAULT_CACHE_SIZE)
    llvm: str | None = None
    scheduler: str | None = None
    device: str = "emulator"
    kernels: tuple[str, ...] = ()  # patterns of the names to verify, report or write out; none means all
    sample: int | None = None  # how many of those to verify
    problem: str | None = None
    verify_sizes: Sequence[str] = ()  # of further problems, each as MxNxK
    verify_seed: str = "0"  # of every problem's values
    junit: Path | None = None
    package_version: str | None = None
    package_name: str | None = None
    package_prefix: str | None = None
    package_libdir: str | None = None
    package_maintainer: str | None = None
    package_licence: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "targets", tuple(dict.fromkeys(map(processor_of, self.targets))))

    def check(self) -> None:
        for kind, values, known in (("target", self.targets, TARGETS), ("device", [self.device], DEVICES)):
            for value in values:
                if value not in known:
                    raise SubtileError(f"unknown {kind} {value!r}: choose from {', '.join(known)}")
        if not 1 <= self.jobs <= MAX_JOBS:
            raise SubtileError(f"the number of jobs must be from 1 to {MAX_JOBS}, not {self.jobs}")
        self.sizes_and_seed()

    def sizes_and_seed(self) -> tuple[list[tuple[int, int, int]], int]:
        if not re.fullmatch(r"\d{1,18}", self.verify_seed):
            raise SubtileError(f"{self.verify_seed!r} is not a seed: give a whole number of up to 18 digits")
        return sorted(set(map(parse_mnk, self.verify_sizes))), int(self.verify_seed)

    def includes(self, target: str) -> bool:
        return not self.targets or target in self.targets

    @property
    def out_folder(self) -> Path:
        return (self.out or self.project / "out").absolute()

    @property
    def state_folder(self) -> Path:
        return self.out_folder / ".subtile"

    @property
    def shared_cache(self) -> str | None:
        return self.cache or os.environ.get("SUBTILE_CACHE") or None
