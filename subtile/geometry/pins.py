"""The spec keys that pin parts of one operand's route. `None` leaves a part to geometry."""

from typing import NamedTuple

from subtile.contract.solution import Solution


class Pins(NamedTuple):
    """An operand's keys, without their `_a` or `_b`. Those after `read` are for LDS."""

    read_tag: str | None
    scale_read: str | None
    scale_shape: tuple[int, int] | None
    read: str | None
    local_read: str | None
    local_read_tag: str | None
    subtile_count: int | None
    subtile_stride: int | None
    load_shape: tuple[int, int] | None
    load_width: int | None
    local_read_width: int | None

    @classmethod
    def of(cls, solution: Solution, axis: int) -> "Pins":
        return cls(*(getattr(solution.tuning, f"{key}_{'ab'[axis]}") for key in cls._fields))

    @property
    def shape_lanes(self) -> bool:
        """Whether any says what the lanes load, which a tensor load leaves to the hardware."""
        by_lanes = self.read_tag, self.subtile_count, self.subtile_stride, self.load_shape, self.load_width
        return any(each is not None for each in (self.read, *by_lanes))
