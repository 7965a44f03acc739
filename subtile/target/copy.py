"""A copy atom: one way in which a main loop can bring a tile from memory into LDS.

The planner, the scheduler and the speed model ask these fields, and never which atom it is. Its instructions
are a `Copier` in `codegen/mainloop/copiers.py`, and its template is `fill/NAME.s.j2`.
"""

from typing import NamedTuple


class CopyAtom(NamedTuple):
    name: str
    least_chunk: int = 1  # bytes that each lane must have to load at once
    alignment: int = 1  # bytes, of each line in memory
    staged: bool = False  # the data waits in VGPRs, until the loop writes it to LDS
    lds_addresses: bool = False  # VGPRs say where the lanes write
    by_descriptor: bool = False  # one load copies whole lines and clips them, so no lane has an address

    @property
    def least_buffers(self) -> int:
        """Count the LDS buffers with which loading overlaps multiplying. Staging registers serve as one."""
        return 1 if self.staged else 2


THROUGH_REGISTERS = CopyAtom("through_registers", staged=True, lds_addresses=True)
TO_LDS = CopyAtom("to_lds", least_chunk=16, alignment=4)
TENSOR = CopyAtom("tensor", by_descriptor=True)
