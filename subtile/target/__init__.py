"""Hardware facts as data: the GPUs, their element types and their matrix instructions."""

from subtile.target.arch import Arch
from subtile.target.elements import (
    ELEMENTS,
    GROUPS,
    INTEGER_OUTPUTS,
    MX,
    MX_BLOCK,
    NV,
    OUTPUT_ELEMENTS,
    Element,
    Scaling,
)
from subtile.target.gpus import TARGETS, Target
from subtile.target.matrix import matrix_ops

__all__ = [
    "ELEMENTS",
    "GROUPS",
    "INTEGER_OUTPUTS",
    "MX",
    "MX_BLOCK",
    "NV",
    "OUTPUT_ELEMENTS",
    "TARGETS",
    "Arch",
    "Element",
    "Scaling",
    "Target",
    "matrix_ops",
]
