"""Checks a path of CDNA instructions against `hazard_rules`, and against xnack's replay."""

import functools
from collections import deque
from collections.abc import Container, Sequence

from subtile.emulator.checks.hazard_rules import EVERY_REGISTER, LONGEST_WAIT, RULES, Rule, regardless
from subtile.emulator.faults import Violation
from subtile.emulator.hardware import first_name
from subtile.emulator.operation import Instruction, Operation, Unit
from subtile.emulator.targets import Architecture

Recent = tuple[Instruction, ...]
"""The last instructions executed, as far back as any rule reaches."""

_REPLAY_WINDOW = 5
"""LLVM, the only source of the replay rule, may look back no further than this."""
_MEMORY_UNITS = (Unit.SMEM, Unit.VMEM)


@functools.cache
def _rules_after(architecture: Architecture, unit: Unit, traits: int) -> list[Rule]:
    return [rule for rule in RULES if architecture in rule.architectures and rule.first.matches(unit, traits)]


@functools.cache
def _rules_between(
    architecture: Architecture, first: Unit, traits: int, second: Unit, its: int
) -> list[Rule]:
    return [rule for rule in _rules_after(architecture, first, traits) if rule.second.matches(second, its)]


@functools.lru_cache(maxsize=1 << 15)
def _reach(operation: Operation, architecture: Architecture) -> tuple[int, int]:
    """Find for how many wait states an instruction can endanger later ones, and through which registers."""
    reach = registers = 0
    for rule in _rules_after(architecture, operation.unit, operation.traits):
        if involved := rule.first.registers(operation):
            reach = max(reach, rule.wait_states)
            registers |= EVERY_REGISTER if rule.second.registers is regardless else involved
    if operation.mfma and operation.mfma.pipeline != "f64":
        reach = operation.mfma.passes + 4
    return reach, registers


def check(
    before: Recent,
    block: Sequence[Instruction],
    architecture: Architecture,
    whole: bool,
    named: Container[str],
) -> Recent:
    """Judge a block that follows `before`: `whole`, or only as far as `before` can matter.

    Of the rules that have a name, only those in `named` apply.
    """
    path = [*before, *block]
    _check_wait_states(path if whole else path[: len(before) + LONGEST_WAIT], architecture, named)
    return _most_recent(path)


def _check_wait_states(
    path: Sequence[Instruction], architecture: Architecture, named: Container[str]
) -> None:
    """Raise at the first instruction of `path` that comes too soon after another."""
    now = previous_traits = 0
    dangers: list[tuple[int, int, int, Instruction]] = []
    for instruction in path:
        operation = instruction.operation
        touched = operation.read_mask | operation.write_mask
        if dangers and dangers[0][0] <= now:
            dangers = [danger for danger in dangers if danger[0] > now]
        for danger in dangers:
            if danger[1] & touched:
                until, registers, since, earlier = danger
                _judge(earlier, instruction, now - since, previous_traits, architecture, named)
                if operation.mfma and earlier.operation.mfma:  # only the last MFMA to write a register counts
                    dangers[dangers.index(danger)] = until, registers & ~operation.write_mask, since, earlier
        now += operation.wait_states
        previous_traits = operation.traits
        reach, registers = _reach(operation, architecture)
        if reach:
            dangers.append((now + reach, registers, now, instruction))


def _judge(
    earlier: Instruction,
    later: Instruction,
    between: int,
    previous_traits: int,
    architecture: Architecture,
    named: Container[str],
) -> None:
    first, second = earlier.operation, later.operation
    for rule in _rules_between(architecture, first.unit, first.traits, second.unit, second.traits):
        if (
            between >= rule.wait_states
            or rule.across & ~previous_traits
            or (rule.name and rule.name not in named)
        ):
            continue
        if registers := rule.first.registers(first) & rule.second.registers(second):
            needed = rule.exactly(first, second, architecture) if rule.exactly else rule.wait_states
            if between < needed:
                cause = (
                    f"hazard on {first_name(registers)}: {rule.what}, "
                    f"which needs {needed} wait state{'s' * (needed > 1)} and has {between}"
                )
                cause += f" ({rule.name})" if rule.name else ""
                raise Violation("hazard", cause, earlier=earlier, instruction=later)


def check_replay(path: Sequence[Instruction]) -> None:
    """With xnack, a run of memory instructions may be repeated, so it must not overwrite its own inputs.

    LLVM also puts a wait state between any load and a store straight after it. That one is not asked for.
    """
    run: deque[Instruction] = deque(maxlen=_REPLAY_WINDOW)
    for instruction in path:
        operation = instruction.operation
        if run and operation.unit is not run[0].operation.unit:
            run.clear()
        if operation.unit not in _MEMORY_UNITS:
            continue
        reads, writes = operation.read_mask, 0
        for earlier in run:
            reads |= earlier.operation.read_mask
            writes |= earlier.operation.write_mask
        # Stores alone leave nothing to replay.
        if writes and (clash := reads & (writes | operation.write_mask)):
            involved = (
                other for other in run if (other.operation.read_mask | other.operation.write_mask) & clash
            )
            cause = (
                f"hazard on {first_name(clash)}: a run of memory instructions overwrites its own input, so "
                "xnack cannot replay it; it needs 1 wait state, or an xnack- target (xnack-replay)"
            )
            raise Violation("hazard", cause, earlier=next(involved, run[-1]), instruction=instruction)
        run.append(instruction)


def _most_recent(path: Sequence[Instruction]) -> Recent:
    """Give the end of `path` that can still endanger what follows."""
    elapsed = 0
    for start in range(len(path) - 1, -1, -1):
        elapsed += path[start].operation.wait_states
        if elapsed > LONGEST_WAIT:
            return tuple(path[start:])
    return tuple(path)
