"""The problems to tune for, from the files that users already have. See docs/tuning.md.

A format is one module. It turns each row into a `Call` in the kernel's terms, whatever M and N mean there.
"""

from subtile.tune.workload.calls import Call, Workload
from subtile.tune.workload.reading import read_workload

__all__ = ["Call", "Workload", "read_workload"]
