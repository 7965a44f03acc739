"""The types that accumulators are held in and that the epilogue computes in, and reductions over lanes."""

from typing import NamedTuple

from subtile.codegen import memory, scalars
from subtile.codegen.code import Code
from subtile.isa import Instruction, Register, op
from subtile.target import Arch


class Arithmetic(NamedTuple):
    name: str
    add: str
    multiply: str
    fused: str | None  # a multiply and an add in one
    one: int  # the bits of its highest word
    magnitude: int  # the mask that drops the sign from that word

    def add_product(
        self, totals: list[Register], factor: Register, terms: list[Register]
    ) -> list[Instruction]:
        """Add a multiple of the terms to the values. The terms may be overwritten."""
        if self.fused:
            return [
                op[self.fused](total, factor, term, total) for total, term in zip(totals, terms, strict=True)
            ]
        products = [op[self.multiply](term, factor, term) for term in terms]
        return [*products, *map(op[self.add], totals, totals, terms)]

    def test_not_zero(self, code: Code, value: Register) -> None:
        """Sets SCC unless a scalar is zero, of either sign."""
        *low, high = value
        bits = code.compute("s_and_b32", high, self.magnitude)
        for word in low:
            code.compute("s_or_b32", bits, word)

    def test_one(self, code: Code, value: Register) -> None:
        """Clears SCC if a scalar is 1."""
        *low, high = value
        bits = code.compute("s_xor_b32", high, self.one)
        for word in low:
            code.compute("s_or_b32", bits, word)


ARITHMETIC = {
    each.name: each
    for each in (
        Arithmetic("f32", "v_add_f32", "v_mul_f32", "v_fma_f32", 0x3F800000, 0x7FFFFFFF),
        Arithmetic("f64", "v_add_f64", "v_mul_f64", "v_fma_f64", 0x3FF00000, 0x7FFFFFFF),
        Arithmetic("i32", "v_add_u32", "v_mul_lo_u32", None, 1, -1),
    )
}


def across_lanes(arch: Arch, mnemonic: str, value: Register) -> list[Instruction]:
    """Combine the values of a wave's lanes in a fixed order. Every lane gets the result."""
    lane, instructions = memory.lane(arch.wave_size), list[Instruction]()
    other = scalars.VECTOR_TEMPORARIES[6]
    for bit in range(arch.wave_size.bit_length() - 1):
        code, apart = Code(), 1 << bit
        code.emit("ds_bpermute_b32", other, (lane ^ apart) * 4, value, note=f"from the lane {apart} away")
        instructions += *code.finish(), op[mnemonic](value, value, other)
    return instructions
