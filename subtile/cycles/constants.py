"""The model's constants, in cycles unless named otherwise. docs/cycle-model.md gives each one's source.

They were fixed against other people's kernels and measurements. Change one only for a better source.
"""

from typing import NamedTuple

SIMDS = 4
SLOT = 4  # a wave issues at most one instruction per slot, and an MFMA pass lasts one

TAKEN_BRANCH = 20
TRANSCENDENTAL = 16
LANE_SWAP = 8
BARRIER = 8  # assumed: from the last wave's arrival until all go on
SCALAR_LATENCY = 200  # assumed: kernel arguments miss the scalar cache

LDS_QUEUE = 8  # instructions, for each pair of SIMDs
LDS_LATENCY = 52  # after service, so a lone 16-byte read takes about 60
LDS_WRITE_BYTES = 128  # per cycle
LDS_SEND = 4  # to send an instruction's addresses, and again for each dword that a lane writes

MEMORY_QUEUE = 12  # instructions, for the whole compute unit
LINE_BYTES = 128
L1_LINES = 256  # a line is held from its request, so this also caps the bytes in flight
L1_LATENCY = 120  # assumed
MEMORY_LATENCY = 728  # 32 KB in flight at the measured 44 KB per 1,000 cycles
NARROW_ACCESS = 4  # for the L1 to process up to 4 bytes a lane
WIDE_ACCESS = 16  # and more than that
LINE_LOOKUP = 2  # per line that a scattered access touches
STORE_SEGMENT_BYTES = 64
STORE_SEGMENT = 2  # a compute unit's share of its L2's write ports


class Pipelines(NamedTuple):
    """What differs between targets. The delays count from an MFMA's issue, while it reads its inputs."""

    lds_port_bytes: int  # per cycle, from the LDS to one pair of SIMDs
    mfma_delay: int  # until a vector, LDS or memory instruction may issue
    wide_mfma_delay: int  # until a vector instruction may, after an f8f6f4 MFMA with an 8-bit input


PIPELINES = {
    "gfx942": Pipelines(lds_port_bytes=64, mfma_delay=4, wide_mfma_delay=4),
    "gfx950": Pipelines(lds_port_bytes=128, mfma_delay=8, wide_mfma_delay=12),
}
