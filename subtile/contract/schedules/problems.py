"""hipBLASLt's grouped GEMM: one launch for several problems, each with a record of its own arguments."""

from collections.abc import Iterable, Iterator
from enum import IntEnum

from subtile.contract.arguments import Argument, Use
from subtile.contract.operation import Conflict
from subtile.contract.schedules.one_tile import TileSchedule
from subtile.contract.solution import Solution

HEADER_BYTES = 16  # of the arguments, which no record repeats. The records' address follows them


class RecordKind(IntEnum):
    NONE = 0  # one problem, whose arguments are the kernel's
    HOST = 1  # a u32 for each problem, which we do not read, and then their arguments from M on
    USER = 2  # hipBLASLt's `UserArguments`, which an application may fill on the GPU


USER_RECORD_BYTES = 196
USER_OFFSETS = {
    **{"m": 0, "n": 4, "batch": 8, "k": 12, "d": 16, "c": 24, "a": 32, "b": 40},
    **{"ld_d": 48, "batch_stride_d": 52, "ld_c": 56, "batch_stride_c": 60},
    **{"ld_a": 64, "batch_stride_a": 68, "ld_b": 72, "batch_stride_b": 76, "alpha": 80, "beta": 96},
    **{"scale_a": 112, "scale_b": 120, "scale_c": 128, "scale_d": 136, "alpha_vector": 144},
    **{"bias": 152, "bias_type": 160, "aux": 168, "ld_aux": 176, "batch_stride_aux": 180},
    **{"activation_alpha": 184, "activation_beta": 188, "activation": 192},
}
ZERO_FOR_USERS = ("batch_stride_bias",)  # hipBLASLt leaves its place in a user's record unset


class Problems(TileSchedule):
    """The grid has each problem's tiles in turn. Workgroups beyond the last tile do nothing."""

    name, key = "problems", "grouped"
    prefetches_vectors = False  # since a record's kind says where their pointers are

    def takes(self, solution: Solution) -> bool:
        return solution.problem.grouped == "problems"

    def conflicts(self, solution: Solution, arguments: Iterable[Argument]) -> Iterator[Conflict]:
        for each in arguments:
            if each.use is not Use.NEVER and each.name not in (*USER_OFFSETS, *ZERO_FOR_USERS):
                rule = f"hipBLASLt's records of problems have no place for `{each.name}`"
                yield Conflict("grouped", rule, "none")
