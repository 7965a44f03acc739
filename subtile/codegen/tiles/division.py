"""Division of scalars by a number that is known only at run time. The hardware has no instruction for it."""

from typing import Any, NamedTuple

from subtile.codegen.code import Code, Temporary
from subtile.codegen.symbolic import symbol

_ALMOST_2_TO_THE_32 = 0x4F7FFFFE  # as a float; it keeps a reciprocal from rounding up


class Divisor(NamedTuple):
    """One Newton step leaves a quotient at most 2 too low, and that of a workgroup's number at most 1."""

    value: Any
    reciprocal: Any

    @classmethod
    def of(cls, code: Code, value: Any, what: str) -> "Divisor":
        as_float = Temporary("v")
        code.emit("v_cvt_f32_u32", as_float, value, note=f"divide {what}, through a reciprocal")
        estimate = code.compute("v_rcp_iflag_f32", as_float)
        estimate = code.compute("v_cvt_u32_f32", code.compute("v_mul_f32", _ALMOST_2_TO_THE_32, estimate))
        scalar_estimate = Temporary("s")
        code.emit("v_readfirstlane_b32", scalar_estimate, estimate)
        reciprocal = symbol(scalar_estimate)
        return cls(value, reciprocal + code.scalar("s_mul_hi_u32", reciprocal, value * -1 * reciprocal))

    def divide(self, code: Code, dividend: Any, corrections: int = 2) -> tuple[Any, Any]:
        """Compute the quotient and remainder."""
        quotient = code.scalar("s_mul_hi_u32", dividend, self.reciprocal)
        remainder = code.value(dividend - quotient * self.value)
        for _ in range(corrections):
            code.emit("s_cmp_ge_u32", remainder, self.value, note="the quotient may be 1 too low")
            excess = code.compute("s_cselect_b32", self.value, 0)
            quotient = code.scalar("s_addc_u32", quotient, 0)
            remainder = code.scalar("s_sub_i32", remainder, excess)
        return quotient, remainder


def divide(code: Code, number: Any, divisor: Any, what: str) -> tuple[Any, Any]:
    """Compute the quotient and remainder of a number no larger than a workgroup's."""
    return Divisor.of(code, divisor, what).divide(code, number, corrections=1)
