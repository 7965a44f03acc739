"""What the passes and the schedule ask of an instruction, so that neither has to know its name."""


class Trait:
    """Bits of one integer. They are plain integers because testing them is the passes' innermost loop."""

    # The unit that runs it.
    SALU = 1 << 0
    SMEM = 1 << 1
    VALU = 1 << 2
    MATRIX = 1 << 3
    VMEM = 1 << 4
    DS = 1 << 5

    # Control.
    BRANCH = 1 << 6
    ENDS_FLOW = 1 << 7  # never falls through
    BARRIER = 1 << 8
    WAIT = 1 << 9  # holds the wave for a memory counter

    # Memory.
    LOAD = 1 << 10  # a VMEM instruction that brings data back
    STORE = 1 << 11  # one that does not
    ATOMIC = 1 << 12
    WIDE_STORE = 1 << 13  # sends more than two registers
    TO_LDS = 1 << 14  # a load whose data goes to LDS
    TENSOR = 1 << 38  # one that moves a whole tile, by a descriptor
    LDS_WRITE = 1 << 15
    BYPASSES_LDS = 1 << 16  # a DS instruction that only moves data between lanes

    # Arithmetic.
    CARRY_IN = 1 << 17
    CARRY_OUT = 1 << 18
    SETS_M0 = 1 << 19  # on the SALU
    SCALAR_RESULT = 1 << 20  # from the VALU
    LATE_SCALAR_READ = 1 << 21  # takes a lane number, or VCC, by a slower path than other scalar sources
    TRANSCENDENTAL = 1 << 22
    LANE_ACCESS = 1 << 23  # v_readlane and its kin
    CROSS_LANE = 1 << 24  # DPP and lane swaps
    DPP = 1 << 25
    SDWA = 1 << 26
    SLOW_RESULT = 1 << 27  # writes part of a register, or is packed arithmetic
    DOT = 1 << 28

    # A matrix instruction's inputs.
    NARROW_INPUTS = 1 << 29  # fewer than 32 bits, or xf32
    F32_INPUTS = 1 << 30
    F64_INPUTS = 1 << 31
    CHOSEN_FORMATS = 1 << 32  # f8f6f4, which takes twice its passes if an input has 8 bits

    # Items that are not the hardware's.
    PSEUDO = 1 << 33  # lowering replaces it
    AWAIT = 1 << 34  # see `isa.await_`
    CLOBBER = 1 << 35  # see `isa.instruction.clobber_marks`
    FROM_FRAGMENT = 1 << 36  # a user's fragment has it
    FROM_FENCE = 1 << 37  # lowering made it of a fence
