"""The arithmetic of quantizing: from a group's largest magnitude to its scale, and from values to elements.

`contract.quantization` gives the rules. A type that the target cannot convert to is rounded by adding and
subtracting a number whose last place is that of the element.
"""

from collections.abc import Iterable, Iterator

from subtile.codegen import scalars
from subtile.codegen.conversions import MASKS, float_bits, narrow
from subtile.contract.quantization import GRIDS, Grid, scale_element, stored_bits
from subtile.isa import Instruction, Register, op
from subtile.target import ELEMENTS, Target

_T, _S = scalars.VECTOR_TEMPORARIES, scalars.SCALAR_TEMPORARIES[9]
_FRACTION_BITS, _BIAS = 23, 127
_SIGN, _EXPONENT, _MAGNITUDE = 0x80000000, 0x7F800000, 0x7FFFFFFF  # the last is also a NaN
_LEAST_NORMAL = 1 << _FRACTION_BITS

Steps = Iterator[Instruction]


class Quantizer:
    """Quantizes with f32 scales. `static` is a VGPR that holds 1, unless the mask `has_static` is full."""

    def __init__(
        self,
        target: Target,
        element: str,
        numbers: tuple[Register, Register],
        registers: Register,
        static: tuple[Register, Register] | None = None,
    ) -> None:
        self.target, self.element, self.grid, self._static = target, ELEMENTS[element], GRIDS[element], static
        self._limit, self._threshold = numbers
        # The first holds the group's largest magnitude, and then what its elements are multiples of.
        self.scale, self.stored_scale, self._inverse, self._negated, self._low, self._high = registers

    def raise_largest(self, values: Iterable[Register]) -> Steps:
        """Compare magnitudes as integers, so that a NaN is the largest."""
        for value in values:
            yield from (op.v_and_b32(_T[0], _MAGNITUDE, value), op.v_max_u32(self.scale, _T[0], self.scale))

    def find_scale(self) -> Steps:
        yield from (
            op.s_mov_b32(_S, _EXPONENT),
            op.v_cmp_gt_u32(MASKS[0], _S, self.scale, note="is it finite?"),
        )
        yield from self._finite_scale()
        yield op.v_mov_b32(_T[0], _MAGNITUDE)
        yield from (op.v_cndmask_b32(x, _T[0], x, MASKS[0]) for x in (self.scale, self.stored_scale))

    def divide(self, values: Iterable[Register]) -> Steps:
        """Divide by the scale, and saturate."""
        yield from (op.v_mov_b32(self._high, self._limit), op.v_xor_b32(self._low, _SIGN, self._high))
        if self.element.is_integer:  # so that a limit of 127.5 gives -128 to 127
            yield op.v_floor_f32(self._high, self._high)
        yield from self._invert(self.scale)
        for value in values:
            yield from self._quotient(value)
            yield op.v_med3_f32(value, value, self._low, self._high)

    def round_trip(self, values: Iterable[Register]) -> Steps:
        """Turn quotients into the values that their elements stand for."""
        for value in values:
            yield from (*_rounded(self.grid, value, value), op.v_mul_f32(value, value, self.scale))

    def pack(self, runs: list[Register]) -> Steps:
        """Round quotients, and pack the elements into each run's first registers."""
        name, bits = self.element.name, stored_bits(self.element.name)
        if self.element.is_integer:
            for value in (value for run in runs for value in run):
                yield from (op.v_rndne_f32(value, value), op.v_cvt_i32_f32(value, value))
        plain = ELEMENTS.get(name.removeprefix("mx"))
        if plain and bits == 8 and plain.name in self.target.elements:
            yield from narrow(self.target, plain, runs)
            return
        for run in runs:
            for at, value in enumerate(run):
                word, place, width = run[at * bits // 32], at * bits % 32, self.element.bits
                yield from (*_rounded(self.grid, _T[1], value), *_encoded(self.grid, width, _T[1], _T[1]))
                yield op.v_lshrrev_b32(value, 31, value)
                yield op.v_lshl_or_b32(value if place else word, value, width - 1, _T[1])
                if place:
                    yield op.v_lshl_or_b32(word, value, place, word)

    def _finite_scale(self) -> Steps:
        scale, power = self.scale, self.stored_scale
        yield from (*self._power_of_two(power), *self._over_limit())
        yield from (
            op.v_cmp_eq_u32(MASKS[1], self._threshold, 0),
            op.v_cndmask_b32(scale, power, scale, MASKS[1]),
        )
        yield op.v_max_i32(scale, _LEAST_NORMAL, scale)
        if self._static:
            yield op.v_cndmask_b32(scale, scale, *self._static)
        yield op.v_mov_b32(self.stored_scale, scale)

    def _power_of_two(self, result: Register) -> Steps:
        """Compute the bits of the scale that is a power of two. They are negative if it is too small."""
        yield from (op.s_sub_u32(_S, 0, self._threshold), op.s_and_b32(_S, _S, _LEAST_NORMAL - 1))
        yield op.v_add_u32(result, _S, self.scale, note="from the threshold on, it carries into the exponent")
        yield from (op.s_and_b32(_S, self._limit, _EXPONENT), op.s_sub_u32(_S, float_bits(1), _S))
        yield from (op.v_and_b32(result, _EXPONENT, result), op.v_add_u32(result, _S, result))

    def _over_limit(self) -> Steps:
        yield op.v_mov_b32(_T[1], self._limit)
        yield from (*self._invert(_T[1]), *self._divided(self.scale))

    def _invert(self, divisor: Register) -> Steps:
        inverse = self._inverse
        yield from (op.v_rcp_f32(inverse, divisor), op.v_xor_b32(self._negated, _SIGN, divisor))
        yield from (
            op.v_fma_f32(_T[0], self._negated, inverse, 1.0),
            op.v_fma_f32(inverse, _T[0], inverse, inverse),
        )

    def _divided(self, value: Register, *bound: Instruction) -> Steps:
        """Correct the product by its remainder, so that a quotient which is a tie comes out as one."""
        yield from (op.v_mul_f32(_T[0], value, self._inverse), *bound)
        yield from (
            op.v_fma_f32(value, _T[0], self._negated, value),
            op.v_fma_f32(value, value, self._inverse, _T[0]),
        )

    def _quotient(self, value: Register) -> Steps:
        """Keep the estimate finite: over a static scale it may overflow, and its remainder would be NaN."""
        return self._divided(value, op.v_med3_f32(_T[0], _T[0], self._low, self._high))


class MxQuantizer(Quantizer):
    def _finite_scale(self) -> Steps:
        yield from self._power_of_two(self.scale)
        yield op.v_max_i32(self.scale, _LEAST_NORMAL // 2, self.scale)
        yield op.v_lshrrev_b32(self.stored_scale, _FRACTION_BITS, self.scale)

    def _invert(self, divisor: Register) -> Steps:
        yield op.v_and_b32(self._inverse, _EXPONENT, divisor)
        yield op.v_sub_u32(self._inverse, 2 * _BIAS << _FRACTION_BITS, self._inverse)

    def _quotient(self, value: Register) -> Steps:
        yield op.v_mul_f32(value, value, self._inverse)


class NvQuantizer(Quantizer):
    """A scale is stored as an fp8, which the static one multiplies."""

    def _finite_scale(self) -> Steps:
        scale, grid = self.scale, GRIDS["fp8"]
        yield from self._over_limit()
        if self._static:
            yield from (*self._invert(self._static[0]), *self._divided(scale))
        yield op.v_min_f32(scale, float_bits(grid.largest), scale)
        yield op.v_max_f32(scale, float_bits(2.0 ** (grid.least_exponent - grid.mantissa_bits)), scale)
        yield from (*_rounded(grid, scale, scale), *_encoded(grid, 8, self.stored_scale, scale))
        if self._static:
            yield op.v_mul_f32(scale, scale, self._static[0])


def quantizer_for(element: str) -> type[Quantizer]:
    return {"f32": Quantizer, "i8": MxQuantizer, "fp8": NvQuantizer}[scale_element(element)]


def _rounded(grid: Grid, result: Register, value: Register) -> Steps:
    """Round to the grid's nearest value, with ties to even."""
    magic, further = _T[0], (_FRACTION_BITS - grid.mantissa_bits << _FRACTION_BITS) + _LEAST_NORMAL // 2
    yield op.v_and_b32(magic, _EXPONENT, value)
    yield op.v_max_u32(magic, float_bits(2.0**grid.least_exponent), magic)
    yield op.v_add_u32(magic, further, magic)
    yield from (op.v_add_f32(result, value, magic), op.v_sub_f32(result, result, magic))


def _encoded(grid: Grid, bits: int, result: Register, value: Register) -> Steps:
    """Give a rounded value's bits but the sign, by moving it to where f32 has the same subnormals."""
    yield op.v_mul_f32(result, float_bits(2.0 ** (1 - _BIAS - grid.least_exponent)), value)
    yield op.v_bfe_u32(result, result, _FRACTION_BITS - grid.mantissa_bits, bits - 1)
