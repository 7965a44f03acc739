"""Adds beta times C."""

from collections.abc import Iterable

from subtile.codegen import scalars
from subtile.codegen.epilogue.operation import EpilogueOp
from subtile.codegen.labels import skipped_if
from subtile.isa import Instruction, Item, Label, op


class AddC(EpilogueOp):
    title = "Add beta times C"

    def apply(self) -> Iterable[Item]:
        beta = self.arguments["beta"]
        pairs = list(zip(self.values, self.results.plan.incoming, strict=True))
        if self.results.in_integers:
            adds = [op.v_mul_lo_u32(c, beta, c) for _, c in pairs] + [op.v_add_u32(x, x, c) for x, c in pairs]
        else:
            adds = [op.v_fmac_f32(value, beta, c) for value, c in pairs]
        body = (*self.results.load_c, *adds)
        return skipped_if([self._test_beta()], 0, "c_added", body, "with beta = 0, C is never read")

    def unless_idle(self, busy: Label) -> Iterable[Item]:
        return self._test_beta(), op.s_cbranch_scc1(busy)

    def _test_beta(self) -> Instruction:
        """Sets SCC unless beta is zero, of either sign."""
        magnitude = -1 if self.results.in_integers else 0x7FFFFFFF
        return op.s_and_b32(scalars.SCALAR_TEMPORARIES[0], self.arguments["beta"], magnitude)
