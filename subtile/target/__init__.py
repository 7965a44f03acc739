"""Hardware facts as data: the GPUs, their element types and their matrix instructions."""

from subtile.target.arch import Arch
from subtile.target.elements import ELEMENTS, INTEGER_OUTPUTS, MX_BLOCK, OUTPUT_ELEMENTS, Element
from subtile.target.gpus import TARGETS, Target
from subtile.target.matrix import matrix_ops

__all__ = [
    "ELEMENTS",
    "INTEGER_OUTPUTS",
    "MX_BLOCK",
    "OUTPUT_ELEMENTS",
    "TARGETS",
    "Arch",
    "Element",
    "Target",
    "matrix_ops",
]
