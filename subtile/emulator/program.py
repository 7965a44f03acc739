"""A kernel's code, decoded as waves reach it into blocks that run without a branch or barrier."""

from __future__ import annotations

import functools
from collections.abc import Iterator

from subtile.emulator.checks import hazards
from subtile.emulator.code_object import Kernel
from subtile.emulator.hardware import first_name
from subtile.emulator.operation import Instruction, Operation, Trait
from subtile.emulator.ops.decode import decode, failing
from subtile.emulator.tasks import plan
from subtile.toolchain.disassembler import disassembler


class Block:
    def __init__(self, instructions: list[Instruction], kernel: Kernel) -> None:
        self.instructions = instructions
        self.last = instructions[-1]
        self.end = self.last.address + self.last.size
        self.tasks = list(plan(instructions))
        self._kernel = kernel
        self._entries: dict[hazards.Recent, hazards.Recent] = {}

    def check_hazards(self, before: hazards.Recent) -> hazards.Recent:
        """Judges the block as entered after `before`, and returns what the next block comes after."""
        after = self._entries.get(before)
        if after is None:
            path = [*before, *self.instructions]
            judged = path[: len(before) + hazards.LONGEST_WAIT] if self._entries else path
            hazards.check_wait_states(judged, self._kernel.target)
            if self._kernel.may_replay and not self._entries:
                hazards.check_replay(self.instructions)
            after = self._entries[before] = hazards.most_recent(path)
        return after


def _ends_block(operation: Operation) -> bool:
    return bool(
        operation.jump or operation.traits & Trait.FAILS or operation.mnemonic in ("s_barrier", "s_endpgm")
    )


class Program:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self._disassembler = disassembler(kernel.target.name)
        self._undeclared = kernel.undeclared_registers
        self.block_at = functools.cache(self._decode_block)

    def instruction_at(self, address: int) -> Instruction:
        offset = self.kernel.entry + address
        if address not in self.kernel.text or address % 4:
            outside = failing("(no code)", "bounds", "execution has left the code object's code")
            return Instruction(address, offset, bytes(4), outside)
        if decoded := self._disassembler.decode(self.kernel.image, offset):
            encoding, text = decoded
            return Instruction(address, offset, encoding, decode(text, encoding, self.kernel.target))
        word = self.kernel.image[offset : offset + 4]
        cause = f"these bytes are not a {self.kernel.target.name} instruction"
        return Instruction(address, offset, word, failing(f".long 0x{word[::-1].hex()}", "unmodelled", cause))

    def listing(self) -> Iterator[Instruction]:
        address = 0
        while address < self.kernel.code_bytes:
            instruction = self.instruction_at(address)
            yield instruction
            address += instruction.size

    def _decode_block(self, address: int) -> Block:
        instructions = []
        while True:
            instruction = self.instruction_at(address)
            operation = instruction.operation
            if stray := (operation.read_mask | operation.write_mask) & self._undeclared:
                instruction.operation = operation = failing(operation.text, "bounds", self._stray(stray))
            instructions.append(instruction)
            if _ends_block(operation):
                return Block(instructions, self.kernel)
            address += instruction.size

    def _stray(self, registers: int) -> str:
        kernel = self.kernel
        return (
            f"{first_name(registers)} is outside the registers that the descriptor declares "
            f"({kernel.vgprs} VGPRs, {kernel.agprs} AGPRs, {kernel.sgprs} SGPRs)"
        )
