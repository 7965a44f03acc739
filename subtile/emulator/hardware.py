"""The register numbering that the whole emulator uses.

All registers share one numbering, so that a set of them is a bit mask: scalars by their CDNA hardware
code, then SCC and MODE, then up to 1,024 VGPRs from `VGPR`, and a0..a255 from `AGPR`.
"""

from collections.abc import Iterable
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]

MAX_WORKGROUP_SIZE = 1024

U32 = 0xFFFF_FFFF

VCC = 106
TTMP = 108
M0 = 124
EXEC = 126
SCC = 128
MODE = 129
VGPR = 256
AGPR = 1280
REGISTERS = 1536

# Fields of MODE. In each pair of denormal bits, the lower keeps inputs and the upper keeps results.
ROUNDING = 0xF
F32_DENORMAL_SHIFT = 4
KEEP_DENORMALS = 0xF0
FP16_OVERFLOW = 1 << 23

SPECIAL_REGISTERS = {
    "vcc": (VCC, VCC + 1),
    "vcc_lo": (VCC,),
    "vcc_hi": (VCC + 1,),
    "m0": (M0,),
    "exec": (EXEC, EXEC + 1),
    "exec_lo": (EXEC,),
    "exec_hi": (EXEC + 1,),
    "src_scc": (SCC,),
}
_SPECIAL_NAMES = {
    **{registers[0]: name for name, registers in SPECIAL_REGISTERS.items() if len(registers) == 1},
    **{TTMP + index: f"ttmp{index}" for index in range(16)},
    SCC: "scc",
    MODE: "MODE",
}


def mask_of(registers: Iterable[int]) -> int:
    mask = 0
    for register in registers:
        mask |= 1 << register
    return mask


def register_name(register: int) -> str:
    if register >= AGPR:
        return f"a{register - AGPR}"
    if register >= VGPR:
        return f"v{register - VGPR}"
    return _SPECIAL_NAMES.get(register, f"s{register}")


def first_name(mask: int) -> str:
    """The name of the lowest register in a mask."""
    return register_name((mask & -mask).bit_length() - 1)


SCALAR_MASK = (1 << VGPR) - 1
VECTOR_MASK = (1 << REGISTERS) - 1 - SCALAR_MASK
EXEC_MASK = mask_of(SPECIAL_REGISTERS["exec"])
