"""A kernel's code, decoded as waves reach it into blocks that run without a branch or barrier."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

from subtile.emulator.action import RunnableInstruction
from subtile.emulator.checks import bugs, guards, hazards
from subtile.emulator.code_object import LoadedKernel
from subtile.emulator.hardware import first_name
from subtile.emulator.operation import Trait
from subtile.emulator.ops.decode import decode, decode_in_mode, failing
from subtile.emulator.targets import Target
from subtile.emulator.tasks import plan
from subtile.emulator.waves import IssueMode
from subtile.toolchain.disassembler import disassembler

_ENDS_BLOCK = Trait.BRANCH | Trait.BARRIER | Trait.END | Trait.SWITCH | Trait.FAILS


class Block:
    def __init__(self, instructions: list[RunnableInstruction], kernel: LoadedKernel) -> None:
        self.instructions = instructions
        self.last = instructions[-1]
        self.end = self.last.address + self.last.size
        self.tasks = list(plan(instructions))
        self._kernel = kernel
        self._is_free_of_bugs = False
        self._entries: dict[Any, Any] = {}
        """By the hazard check's state on entry, its state on exit."""

    def check_bugs(self) -> None:
        if not self._is_free_of_bugs:
            bugs.check_bugs(self.instructions, self._kernel)
            self._is_free_of_bugs = True

    def check_hazards(self, before: Any) -> Any:
        """Hazards depend only on the path, so each way into the block is judged once."""
        after = self._entries.get(before)
        if after is None:
            kernel, is_first = self._kernel, not self._entries
            if kernel.architecture.is_rdna:
                after = guards.check(before or guards.State(), self.instructions, kernel.target)
            else:
                after = hazards.check(before or (), self.instructions, kernel.architecture, is_first)
            if is_first and kernel.may_replay:
                hazards.check_replay(self.instructions)
            self._entries[before] = after
        return after


@functools.cache
def _with_bugs(target: Target, bugs: tuple[str, ...]) -> Target:
    return dataclasses.replace(target, bugs=bugs)


class Program:
    def __init__(self, kernel: LoadedKernel) -> None:
        self.kernel = kernel
        self._disassembler = disassembler(kernel.target.name, kernel.architecture.has_wide_waves)
        self._undeclared = kernel.undeclared_registers
        self.block_at = functools.cache(self._decode_block)
        self._variants = {kernel.target.bugs: self}

    def waiving(self, rules: frozenset[str]) -> Program:
        """The same code on a GPU without those bugs. Blocks keep their verdicts, so it has its own."""
        bugs = tuple(bug for bug in self.kernel.target.bugs if bug not in rules)
        if bugs not in self._variants:
            target = _with_bugs(self.kernel.target, bugs)
            self._variants[bugs] = Program(dataclasses.replace(self.kernel, target=target))
        return self._variants[bugs]

    def instruction_at(self, address: int) -> RunnableInstruction:
        offset = self.kernel.entry + address
        if address not in self.kernel.text or address % 4:
            outside = failing("(no code)", "bounds", "execution has left the code object's code")
            return RunnableInstruction(address, offset, bytes(4), outside)
        if decoded := self._disassembler.decode(self.kernel.image, offset):
            encoding, text = decoded
            return RunnableInstruction(address, offset, encoding, decode(text, encoding, self.kernel.target))
        word = self.kernel.image[offset : offset + 4]
        cause = f"these bytes are not a {self.kernel.target.name} instruction"
        return RunnableInstruction(
            address, offset, word, failing(f".long 0x{word[::-1].hex()}", "unmodelled", cause)
        )

    def listing(self) -> Iterator[RunnableInstruction]:
        address = 0
        while address < self.kernel.code_bytes:
            instruction = self.instruction_at(address)
            yield instruction
            address += instruction.size

    def _decode_block(self, address: int, mode: IssueMode) -> Block:
        instructions = []
        while True:
            instruction = self.instruction_at(address)
            if any(mode) and not instruction.text.startswith((".", "(")):
                target = self.kernel.target
                instruction.operation = decode_in_mode(instruction.text, instruction.encoding, target, mode)
            operation = instruction.operation
            if stray := (operation.read_mask | operation.write_mask) & self._undeclared:
                instruction.operation = operation = failing(operation.text, "bounds", self._stray(stray))
            instructions.append(instruction)
            if operation.traits & _ENDS_BLOCK:
                return Block(instructions, self.kernel)
            address += instruction.size

    def _stray(self, registers: int) -> str:
        kernel = self.kernel
        return (
            f"{first_name(registers)} is outside the registers that the descriptor declares "
            f"({kernel.vgprs} VGPRs, {kernel.agprs} AGPRs, {kernel.sgprs} SGPRs)"
        )
