"""What `quantize.s.j2` and `fake_quantize.s.j2` can call."""

from subtile.codegen import memory
from subtile.codegen.arguments import Arguments
from subtile.codegen.labels import Items
from subtile.codegen.quantizing import quantizer_for
from subtile.codegen.utilities.columns import ColumnCode
from subtile.contract.quantization import scale_element, stored_bits
from subtile.contract.solution import Solution
from subtile.contract.utilities import CHUNK, LARGEST_GROUP
from subtile.geometry.arithmetic import log2
from subtile.isa import v


class QuantizeCode(ColumnCode):
    values, static = v(16, CHUNK), v(24)
    teams = tuple(1 << bit for bit in range(log2(LARGEST_GROUP // CHUNK)))  # the lanes that may have to join

    def __init__(self, solution: Solution, arguments: Arguments) -> None:
        super().__init__(solution, arguments)
        element, numbers = self.problem.b, (arguments["limit"], arguments["threshold"])
        self.has_static = self.s.part(0, 2)
        static = (self.static, self.has_static) if arguments.get("static") else None
        self.quantizer = quantizer_for(element)(self.target, element, numbers, v(10, 6), static)
        self.scale_size = self.size_of(scale_element(element))
        self.store_scale = memory.buffer_store(self.scale_size)

    def load_values(self) -> Items:
        """Load the lane's chunk, and raise its largest magnitude."""
        a, arguments = self.problem.a, self.arguments
        aim = self.aim("a", self.column, arguments["m"], self.size_of(a), arguments["ld_a"])
        return *self.load(a, (aim, self.values)), *self.quantizer.raise_largest(self.values)

    def find_scale(self) -> Items:
        return tuple(self.quantizer.find_scale())

    def divide(self) -> Items:
        return tuple(self.quantizer.divide(self.values))

    def store_elements(self) -> Items:
        return *self.quantizer.pack([self.values]), *self.store_packed(
            stored_bits(self.problem.b), self.values
        )

    def store_values(self) -> Items:
        return *self.quantizer.round_trip(self.values), *self.store(self.problem.d, self.values)
