"""Bias gradients: the sums of A's rows or B's columns along K, or of D's rows."""

from collections.abc import Iterable

from subtile.codegen import memory, scalars
from subtile.codegen.arguments import TensorRegisters
from subtile.codegen.code import Code, Instructions
from subtile.codegen.epilogue.matrix import Matrix
from subtile.codegen.epilogue.operation import EpilogueOp
from subtile.codegen.epilogue.row_sums import RowSumLoop
from subtile.codegen.scalars import DESCRIPTOR, SUMMAND_STEP, SUMMANDS_LEFT, SUMMED_ROW
from subtile.codegen.sizes import tiles_in
from subtile.codegen.symbolic import symbol
from subtile.contract.kernel import SIZE_LIMIT
from subtile.isa import Item, op
from subtile.target import ELEMENTS


class InputSums(EpilogueOp, name="input_sums"):
    """The waves of all tiles that multiply the same rows share them out, and read them once more."""

    title = "The bias gradient follows the last subtile"

    def end(self) -> Iterable[Item]:
        axis, context = "ab".index(self.setting), self.context
        own, other = scalars.OPERANDS[axis], scalars.OPERANDS[1 - axis]
        side, waves = context.tile[1 - axis], context.waves[0] * context.waves[1]
        tile = symbol(other.first_row, SIZE_LIMIT) // side
        tiles = tiles_in(self.arguments["nm"[axis]], side)
        start = symbol(own.first_row) + tile * waves + memory.wave_id(context.waves)
        element = self.shared.inputs[self.setting].element
        sums = RowSumLoop(context.target, self.arguments, element, self.parameters["bias"].element, self.own)
        loop = sums.loop(start, tiles * waves, symbol(own.first_row) + symbol(own.rows), self._open_row)
        return self.if_given("bias", loop)

    def _open_row(self) -> Instructions:
        name, code, (element, k_contiguous) = self.setting, Code(), self.shared.inputs[self.setting]
        tensor = TensorRegisters(DESCRIPTOR.part(0, 2), SUMMAND_STEP, DESCRIPTOR[2])
        loads = map(self.arguments.fetch, (name, f"ld_{name}", f"batch_stride_{name}"), tensor)
        code.emit("s_cmp_eq_u64", tensor.pointer, 0)
        code.emit("s_cselect_b32", SUMMANDS_LEFT, 0, self.arguments["k"])
        memory.move_to_batch(code, tensor, element.bits)
        memory.ld_to_bytes(code, tensor, element.bits)
        row_bytes = symbol(tensor.ld) if k_contiguous else element.bits // 8
        memory.add_product(code, DESCRIPTOR, DESCRIPTOR, symbol(SUMMED_ROW), row_bytes)
        if k_contiguous:
            code.emit("s_mov_b32", SUMMAND_STEP, element.bits // 8)
        return *loads, *code.finish()


class ResultSums(EpilogueOp, name="result_sums"):
    title = "Keep a copy in f32, for the kernel that sums its rows"

    def begin(self) -> Iterable[Item]:
        return op.s_mov_b32(SUMMAND_STEP, self.arguments["m"]), *self._copy().open_if_given()

    def apply(self) -> Iterable[Item]:
        return self._copy().if_given(self._copy().store_copy(self.context.held("bias")))

    def _copy(self) -> Matrix:
        """Describe the copy of D. It has one batch, so any register will do as the batch stride."""
        tensor = TensorRegisters(self.arguments["copy_of_d"], SUMMAND_STEP, SUMMAND_STEP)
        return Matrix("copy_of_d", self.context, tensor, ELEMENTS["f32"])
