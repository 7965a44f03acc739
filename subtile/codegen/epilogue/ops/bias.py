"""Adds a vector along M or N."""

from collections.abc import Callable, Iterable

from subtile.codegen.epilogue.operation import EpilogueOp
from subtile.codegen.epilogue.vectors import Vector, by_bias_type
from subtile.codegen.labels import Items, switch
from subtile.contract.keys import ANY
from subtile.isa import Item, Register, op


class Bias(EpilogueOp, name="bias"):
    title = "Add the bias"

    def load_rows(self) -> Iterable[Item]:
        if self.parameters["bias"].extent == "n":
            return ()
        loads = self._load("bias_rows", lambda vector: vector.load_rows(self.context, self.held("bias")))
        return self._if_given("no_bias_rows", self._by_axis("bias_rows_axis", lambda: loads, tuple))

    def apply(self) -> Iterable[Item]:
        return self._if_given("no_bias", self._by_axis("bias_axis", self._add_rows, self._add_column))

    def _add_rows(self) -> Items:
        return self._add(self.held("bias"))

    def _add_column(self) -> Items:
        item = self.context.incoming[0]
        load = self._load("bias_column", lambda vector: vector.load_widened_column(self.context, item))
        return *load, *self._add([item] * len(self.values))

    def _add(self, addends: Iterable[Register]) -> Items:
        return tuple(map(op.v_add_f32, self.values, self.values, addends))

    def _if_given(self, label: str, body: Items) -> Items:
        return self.vector("bias", "f32").unless_null(label, body)

    def _load(self, name: str, load: Callable[[Vector], Iterable[Item]]) -> Items:
        code = self.arguments.get("bias_type")
        return by_bias_type(name, self.setting, code, lambda element: load(self.vector("bias", element)))

    def _by_axis(self, name: str, along_m: Callable[[], Items], along_n: Callable[[], Items]) -> Items:
        axis = self.parameters["bias"].extent
        if axis == ANY:
            return switch(name, self.arguments["bias_axis"], {(0,): along_m()}, along_n())
        return along_m() if axis == "m" else along_n()
