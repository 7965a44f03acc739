"""The activation, its derivative and the gate. A kind of 0 switches the first two off."""

from collections.abc import Iterable, Mapping

from subtile.codegen.epilogue.activations import activate, clamp_and_add_one, times_derivative
from subtile.codegen.epilogue.operation import EpilogueOp
from subtile.codegen.labels import case_label, skipped_if, switch
from subtile.contract.keys import ANY
from subtile.contract.operations import activation as declared
from subtile.isa import Item, op

_POISON = 0x7FC00000  # a NaN, for a code that we do not know


class Activation(EpilogueOp, name="activation"):
    title = "Activate"

    def apply(self) -> Iterable[Item]:
        kind = self.arguments["activation"]
        if self.setting == ANY:
            unknown = [op.v_mov_b32(value, _POISON) for value in self.values]
            if self.fallback:
                unknown = [op.s_branch(case_label("activation", self._codes()[self.fallback]))]
            # The spec's own kind is the likeliest, so it is tested first.
            kinds = sorted(self._codes().items(), key=lambda kind: kind[0] != self.fallback)
            cases = {codes: self._function(name) for name, codes in kinds if name != "none"}
            body: Iterable[Item] = switch("activation", kind, cases, unknown)
        else:
            body = self._function(self.setting)
        return skipped_if([op.s_cmp_lg_u32(kind, 0)], 0, "activated", (*self._prepare(), *body))

    def _codes(self) -> Mapping[str, tuple[int, ...]]:
        tables = declared.ACTIVATION_CODES, declared.LATER_ACTIVATION_CODES
        names = declared.INTEGER_ACTIVATIONS if self.context.arithmetic.name == "i32" else tables[0]
        return {name: tuple(table[name] for table in tables if name in table) for name in names}

    def _prepare(self) -> Iterable[Item]:
        return ()

    def _function(self, name: str) -> Iterable[Item]:
        names = ("activation_alpha", "activation_beta") if name in ("clamp", declared.CLAMPED_SILU) else ()
        bounds = tuple(self.arguments[each] for each in names)
        if self.context.arithmetic.name == "i32":
            limits = list(zip((op.v_max_i32, op.v_min_i32), bounds or (0,), strict=False))
            return [limit(value, bound, value) for limit, bound in reversed(limits) for value in self.values]
        return activate(name, self.context.values, self.context.incoming, bounds)


class Gradient(Activation, name="gradient"):
    title = "Multiply by the activation's derivative"

    def begin(self) -> Iterable[Item]:
        return self.matrix("aux").open_if_given()

    def _codes(self) -> Mapping[str, tuple[int, ...]]:
        return {name: (code,) for name, code in declared.DERIVATIVE_CODES.items()}

    def _prepare(self) -> Iterable[Item]:
        return self.matrix("aux").load(self.context.incoming)

    def _function(self, name: str) -> Iterable[Item]:
        return times_derivative(name, self.context.values, self.context.incoming)


class Gate(EpilogueOp, name="gate"):
    title = "Multiply by the second half"

    def apply(self) -> Iterable[Item]:
        second = self.context.halves[1].values
        if self.setting == declared.CLAMPED_SILU:
            is_on = op.s_cmp_lg_u32(self.arguments["activation"], 0)
            yield from skipped_if(
                [is_on], 0, "clamped", clamp_and_add_one(second, self.arguments["activation_beta"])
            )
        yield from map(op.v_mul_f32, self.values, self.values, second)
