"""Runs CDNA and RDNA code objects on the CPU, and catches what would go wrong on a GPU."""

from subtile.emulator.arguments import Pointer, Table
from subtile.emulator.dispatch import instructions, launch
from subtile.emulator.faults import Fault
from subtile.emulator.memory import SparseMemory, sparse_zeros

__all__ = ["Fault", "Pointer", "SparseMemory", "Table", "instructions", "launch", "sparse_zeros"]
