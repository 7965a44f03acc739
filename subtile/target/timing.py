"""The cycle model's constants, in cycles unless named otherwise.

They were fixed before the model saw any kernel of ours. Change one only for a better source. The sources:

1. Issue slots: ROCm/rocprofiler-compute, docs/conceptual/pipeline-descriptions.rst.
2. Passes and occupancy: AMD's instruction set guides.
3. What overlaps an MFMA on gfx950: llvm/llvm-project, getMFMACoExecInfo (pull request 214682).
4. The same on gfx942 and RDNA: ROCm/amd_matrix_instruction_calculator, coexec_delay.
5. Queues, ports and latencies: ROCm/gfx950-gluon-tutorials, docs/lds_throughput.md,
   docs/tcp_bound_tile_model.md, v8_sliceMN/README.md and mfma_coissue_scheduling.md.
6. Branches and transcendentals, measured on GCN: CLRX/CLRX-mirror, doc/GcnTimings.md.
7. Lane swaps and LDS lane groups: nod-ai/amd-shark-ai, docs/amdgpu_kernel_optimization_guide.md.
8. LDS banks: ROCm/rocm-libraries, LDSBankModel.cpp. It has 32 for gfx950's 4-byte reads, where 7 has 64.
9. The L1 and L2's write ports: AMD's CDNA 4 architecture white paper. It also doubles the rate of
   transcendentals, as does llvm/llvm-project's pull request 156411.
10. CDNA5's L2, and its one tensor data mover for each compute unit: AMD's CDNA 5 white paper.

Priority before age, the cost of a load to LDS and of a scattered load, and gfx942's queues are assumed.
"""

from typing import NamedTuple

from subtile.target.gpus import TARGETS

SIMDS = 4
PASS = 4  # of a matrix instruction

TAKEN_BRANCH = 20
LANE_SWAP = 8
BARRIER = 8  # assumed: from the last wave's arrival until all go on
SCALAR_LATENCY = 200  # assumed: kernel arguments miss the scalar cache

LDS_QUEUE = 8  # instructions, for each pair of SIMDs
LDS_LATENCY = 52  # after service, so a lone 16-byte read takes about 60
LDS_WRITE_BYTES = 128  # per cycle
LDS_SEND_LANES = 16  # per cycle: to send an instruction's addresses, and again for each dword that they write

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
TENSOR_BYTES = 88  # per cycle, through a compute unit's tensor data mover: its share of L2's 54 TB/s


class Pipelines(NamedTuple):
    """What differs between architectures. Delays count from an MFMA's issue, while it reads its inputs."""

    lds_port_bytes: int  # per cycle, from the LDS to one pair of SIMDs
    mfma_delay: int  # until a vector, LDS or memory instruction may issue
    wide_mfma_delay: int  # until a vector instruction may, after an f8f6f4 MFMA with an 8-bit input
    slot: int = 4  # a wave issues at most one instruction in this time
    matrix_is_vector_alu: bool = False  # so the two never overlap
    halves: int = 1  # with 2, each pair of SIMDs has LDS banks and a vector cache of its own
    counts_stores: bool = True  # with loads
    transcendental_slots: int = 4


_RDNA = Pipelines(128, 1, 1, slot=1, matrix_is_vector_alu=True, halves=2, counts_stores=False)
_BY_ARCH = {
    "CDNA2": Pipelines(lds_port_bytes=64, mfma_delay=4, wide_mfma_delay=4),
    "CDNA3": Pipelines(lds_port_bytes=64, mfma_delay=4, wide_mfma_delay=4),
    "CDNA4": Pipelines(lds_port_bytes=128, mfma_delay=8, wide_mfma_delay=12, transcendental_slots=2),
    # Assumed: its white paper says only that LDS is faster. Its fp8 peak needs all of one set of banks.
    "CDNA5": Pipelines(256, 1, 1, slot=1, halves=2, counts_stores=False, transcendental_slots=2),
    **dict.fromkeys(("RDNA3", "RDNA3.5", "RDNA4"), _RDNA),
}
PIPELINES = {name: _BY_ARCH[target.arch.name] for name, target in TARGETS.items()}
