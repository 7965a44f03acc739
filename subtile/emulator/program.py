"""A kernel's code, decoded as waves reach it into blocks that run without a branch or barrier.

Hazards and hardware bugs depend only on the path. So the core follows a graph whose nodes are a block and
what the hazard check remembers after it, and asks for each edge once.
"""

import dataclasses
import functools
import threading
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

from subtile.base.checks import RULES
from subtile.emulator.checks import bugs, coexecution, expert_mode, guards, hazards, replay
from subtile.emulator.code_object import LoadedKernel
from subtile.emulator.faults import Violation
from subtile.emulator.hardware import first_name
from subtile.emulator.native import KernelFacts, allocated, core, disassembly_guard
from subtile.emulator.operation import Instruction, Operation, Trait
from subtile.emulator.ops.decode import decode, in_mode, refused
from subtile.emulator.syntax import Statement
from subtile.emulator.targets import Architecture, Target
from subtile.toolchain.disassembler import Disassembler

PATH_CHECKS = frozenset(("hazard", "bug", *RULES))
_ENDS_BLOCK = Trait.BRANCH | Trait.BARRIER | Trait.END | Trait.SWITCH | Trait.FAILS
_CODE_BASE = 0x7FFF_0000_0000  # where the ELF image is taken to be loaded
_MOST_REMEMBERED = 1 << 16


class Decoder:
    """Decodes one target's instructions, and remembers them by their encoding."""

    def __init__(self, target: str, architecture: Architecture) -> None:
        self._architecture = architecture
        self._disassembler = Disassembler(target, architecture.has_wide_waves, disassembly_guard())
        self._known: dict[bytes, Operation] = {}

    def instruction_at(self, kernel: LoadedKernel, address: int) -> Instruction:
        offset, image = kernel.entry + address, kernel.image
        if address % 4 or address not in kernel.text:
            outside = Statement("(no code)", bytes(4), self._architecture)
            return Instruction(
                address, offset, bytes(4), refused(outside, "execution has left the code object's code", True)
            )
        # No encoding is a prefix of another, so a remembered prefix settles the length too.
        for size in (8, 4, 12, 16):
            encoding = image[offset : offset + size]
            if operation := self._known.get(encoding):
                return Instruction(address, offset, encoding, operation)
        if (disassembled := self._disassembler.decode(image, offset)) is None:
            word = image[offset : offset + 4].ljust(4, b"\0")
            unknown = Statement(f".long 0x{word[::-1].hex()}", word, self._architecture)
            return Instruction(
                address,
                offset,
                word,
                refused(unknown, f"these bytes are not a {kernel.target.name} instruction"),
            )
        if len(self._known) > _MOST_REMEMBERED:
            self._known.clear()
        encoding, text = disassembled
        operation = self._known[encoding] = decode(text, encoding, self._architecture)
        return Instruction(address, offset, encoding, operation)


_decoder = functools.cache(Decoder)


def listing(kernel: LoadedKernel) -> Iterator[Instruction]:
    decoder, address = _decoder(kernel.target.encoded_as or kernel.target.name, kernel.architecture), 0
    while address < min(kernel.code_bytes, kernel.text.stop):
        instruction = decoder.instruction_at(kernel, address)
        yield instruction
        address += instruction.size


@functools.cache
def _with_bugs(target: Target, names: tuple[str, ...]) -> Target:
    return dataclasses.replace(target, bugs=names)


@dataclasses.dataclass(eq=False)
class _Block:
    instructions: list[Instruction]
    handle: int
    has_passed: bool = False
    """Whether it has been judged whole, and so only its start can still break a rule."""


class _Node(NamedTuple):
    handle: int
    hazards: Any
    """What the hazard check remembers of the path so far."""
    violation: Violation | None


class Program:
    def __init__(self, kernel: LoadedKernel, checks: frozenset[str], breakpoints: frozenset[int]) -> None:
        """`checks` are those of `PATH_CHECKS` that are on. A block ends before each of the `breakpoints`."""
        kept = tuple(bug for bug in kernel.target.bugs if bug in checks or bug not in RULES)
        self.kernel = dataclasses.replace(kernel, target=_with_bugs(kernel.target, kept))
        self.facts = _facts(kernel)
        self.instructions: list[Instruction] = []
        """Those decoded so far, by the core's numbers for them."""
        self.nodes: list[_Node] = []
        self._checks, self._breakpoints = checks, breakpoints
        self._decoder = _decoder(kernel.target.encoded_as or kernel.target.name, kernel.architecture)
        self._blocks: dict[tuple[int, int], _Block] = {}
        self._known_nodes: dict[tuple[_Block, Any], int] = {}
        self._lock = threading.Lock()
        self._handle = allocated(core().program_new(kernel.vgprs))
        weakref.finalize(self, core().program_free, self._handle).atexit = False
        self.root = self._add_node(None, None, None)

    def connect(self, number: int, address: int, mode: int) -> None:
        """Add the edge that a wave at a node needs, to go on at an address in an issue mode."""
        with self._lock:
            block, node = self.block_at(address, mode), self.nodes[number]
            try:
                after = self._judge(block, node.hazards)
                if (block, after) not in self._known_nodes:
                    self._known_nodes[block, after] = self._add_node(block, after, None)
                target = self._known_nodes[block, after]
            except Violation as violation:
                target = self._add_node(block, None, violation.with_traceback(None))
            allocated(core().program_add_edge(self._handle, node.handle, address, mode, target))

    def block_at(self, address: int, mode: int) -> _Block:
        if (address, mode) not in self._blocks:
            instructions, number = self._decode_block(address, mode), len(self.instructions)
            records = b"".join([instruction.operation.record for instruction in instructions])
            handle = core().program_add_block(
                self._handle, records, len(records), len(instructions), number, address
            )
            self.instructions += instructions
            self._blocks[address, mode] = _Block(instructions, allocated(handle))
        return self._blocks[address, mode]

    def _add_node(self, block: _Block | None, after: Any, violation: Violation | None) -> int:
        stops = block is not None and block.instructions[0].address in self._breakpoints
        runs = block.handle if block and not violation else None
        handle = allocated(core().program_add_node(self._handle, runs, len(self.nodes), stops))
        self.nodes.append(_Node(handle, after, violation))
        return handle

    def _judge(self, block: _Block, before: Any) -> Any:
        kernel, instructions, after = self.kernel, block.instructions, None
        if "bug" in self._checks and not block.has_passed:
            bugs.check_bugs(instructions, kernel)
        if "hazard" in self._checks and kernel.architecture.is_cdna5:
            running, guarded, untranslated, queues = before or ((), guards.State(), (), ())
            return (
                coexecution.check(running, instructions),
                guards.check(guarded, instructions, kernel.target),
                replay.check(untranslated, instructions) if "xcnt-replay" in self._checks else (),
                expert_mode.check(queues, instructions, self._checks)
                if "expert-mode-waits" in self._checks
                else (),
            )
        if "hazard" in self._checks and kernel.architecture.is_rdna:
            return guards.check(before or guards.State(), instructions, kernel.target)
        if "hazard" in self._checks:
            after = hazards.check(
                before or (), instructions, kernel.architecture, not block.has_passed, self._checks
            )
            if kernel.may_replay and "xnack-replay" in self._checks and not block.has_passed:
                hazards.check_replay(instructions)
        block.has_passed = True
        return after

    def _decode_block(self, address: int, mode: int) -> list[Instruction]:
        kernel, instruction_at = self.kernel, self._decoder.instruction_at
        instructions, undeclared = [], kernel.undeclared_registers
        while True:
            instruction = instruction_at(kernel, address)
            operation, encoding = instruction.operation, instruction.encoding
            if mode:
                instruction.operation = operation = in_mode(operation, encoding, kernel.architecture, mode)
            if stray := (operation.read_mask | operation.write_mask) & undeclared:
                cause = (
                    f"{first_name(stray)} is outside the registers that the descriptor declares "
                    f"({kernel.vgprs} VGPRs, {kernel.agprs} AGPRs, {kernel.sgprs} SGPRs)"
                )
                instruction.operation = operation = refused(
                    Statement(operation.text, encoding, kernel.architecture), cause, True
                )
            instructions.append(instruction)
            address += len(encoding)
            if operation.next_mode is not None:
                mode = operation.next_mode
            if operation.traits & _ENDS_BLOCK or address in self._breakpoints:
                return instructions


def _facts(kernel: LoadedKernel) -> KernelFacts:
    architecture = kernel.architecture
    counters = architecture.counters.distinct
    return KernelFacts(
        *(architecture.wave_size, kernel.vgprs, kernel.agprs, kernel.scratch_bytes, kernel.mode),
        kernel.workitem_id_axes,
        tuple(counter.most for counter in counters),
        *map(counters.index, architecture.counters[:4]),
        route_counters=tuple(map(counters.index, architecture.counters.routes)),
        route_count=len(architecture.counters.routes),
        lds_dma_address_bits=architecture.lds_dma_address_bits,
        descriptors=architecture.is_rdna + architecture.is_cdna5,
        soffset_is_in_range_check=architecture.soffset_is_in_range_check,
        loads_write_in_order=architecture.loads_write_in_order,
        has_several_l2s=architecture.has_several_l2s,
        barrier_orders_stores=architecture.barrier_orders_stores,
        spans_two_units=kernel.spans_two_units,
        entry_address=_CODE_BASE + kernel.entry_address,
    )
