"""Turns what the core says of a fault into a `Fault`, with names in the place of its numbers."""

import re
from dataclasses import dataclass

from subtile.emulator.faults import Fault
from subtile.emulator.firmware import DispatchOrder
from subtile.emulator.hardware import AGPR, VGPR, register_name
from subtile.emulator.memory import GlobalMemory
from subtile.emulator.native import OriginKind, RawFault, Report
from subtile.emulator.observer import Workgroup
from subtile.emulator.program import Program

_ORIGINS = {
    OriginKind.REGISTER: "uninitialised {register}",
    OriginKind.LANE: "a lane of {register} that was never written",
    OriginKind.HALF: "a half of {register} that was never written",
    OriginKind.LDS: "uninitialised LDS",
    OriginKind.SCRATCH: "uninitialised scratch memory",
    OriginKind.ARGUMENT: "the argument at offset {number}, which the metadata does not declare,",
    OriginKind.DISPATCH: "a bit of ttmp8 other than the wave's number",
}


@dataclass
class Messages:
    program: Program
    memory: GlobalMemory
    order: DispatchOrder
    waves_per_workgroup: int
    resident: int | None

    def identify(self, wave: int) -> tuple[Workgroup, int]:
        """From a wave's number in the launch, find its workgroup and its number in that."""
        index, wave = divmod(wave, self.waves_per_workgroup)
        return self.order[index], wave

    def fault(self, raw: RawFault, report: Report) -> Fault:
        kind, cause, instructions = raw.kind.decode(), raw.cause.decode(), self.program.instructions
        if kind == "path":
            broken = self.program.nodes[int(cause)].violation
            assert broken
            kind, cause, at, earlier = broken.kind, broken.cause, broken.instruction, broken.earlier
        else:
            at, earlier = (
                instructions[raw.instruction],
                instructions[raw.earlier] if raw.earlier >= 0 else None,
            )
            cause = at.operation.refusal or re.sub(
                r"\{(.*?)\}", lambda part: self._spell(part[1], report), cause
            )
        name = self.program.kernel.name
        return Fault(kind, cause, name, *self.identify(raw.wave), str(at), str(earlier) if earlier else None)

    def _register(self, number: int) -> str:
        past_vgprs = number - VGPR - self.program.kernel.vgprs
        return register_name(number if past_vgprs < 0 else AGPR + past_vgprs)

    def _spell(self, placeholder: str, report: Report) -> str:
        word, *numbers = placeholder.split()
        counters = self.program.kernel.architecture.counters.distinct
        match (word, *map(int, numbers)):
            case "register", int(number):
                return self._register(number)
            case "origin", int(kind), int(number):
                return _ORIGINS[OriginKind(kind)].format(register=self._register(number), number=number)
            case "counter", int(counter):
                return counters[counter].name
            case "wait", int(counter), int(count):
                return counters[counter].wait.format(count)
            case "address", int(address):
                return self.memory.describe(address)
            case "wave", int(wave):
                return "workgroup {}, wave {}".format(*self.identify(wave))
        assert word == "blocked"
        return (
            f"workgroup {self.order[report.dispatched]} cannot start, as only {self.resident} may be resident"
        )
