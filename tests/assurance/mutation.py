"""Weakens one wait, barrier, nop, guard or MSB switch of a kernel, and asks whether the emulator notices.

Each mutant is also judged without the emulator's checks: waits and barriers by `orderings`, and nops and
guards by LLVM, on the paths that the verifier's problems take. The two verdicts must agree. Without an MSB
switch, a kernel must fail verification unless every instruction on those paths keeps its registers.
"""

import re
from bisect import bisect
from collections import Counter
from functools import partial
from typing import NamedTuple

from subtile import emulator
from subtile.emulator.observer import Trace
from subtile.geometry import plan
from subtile.toolchain import find_toolchain
from subtile.toolchain.elf import Elf
from subtile.toolchain.encoder import Encoder
from subtile.verify import verify_kernel
from subtile.verify.cases import cases
from subtile.verify.trial import Trial
from tests.assurance.counters import counters_of, counts_in, loosened
from tests.assurance.llvm_oracle import FILLER, missing_wait_states, statements
from tests.assurance.orderings import Workgroup
from tests.kernels import code_object_of, generator

SETTLED = ("caught", "caught by LLVM alone", "needless", "not reached")
_GUARDS = ("s_waitcnt_depctr", "s_wait_alu", "v_nop")
_REPETITIVE = ("all-bits", "one-launch-all-bits", "long-k", "long-odd", "tall", "wide", "grid")
_LONGEST_HAZARD = 20
# A branch on gfx1250 waits for xcnt. Unless told that no store is left, LLVM infers nothing from loadcnt.
_DRAINING_FILLER = f"s_set_vgpr_msb 0\ns_wait_storecnt 0\n{FILLER}"


class Mutant(NamedTuple):
    kind: str
    position: int
    replacement: str  # "" drops the instruction
    partner: int | None = None  # a second position with the same replacement

    @property
    def changes(self):
        return {at: self.replacement for at in (self.position, self.partner) if at is not None}


class Run(NamedTuple):
    """One launch of the kernel as it was built."""

    case: str
    launch: object
    workgroups: dict  # id -> Workgroup, one for each way through the code
    paths: set  # of waves, as positions in the program

    def reaches(self, position):
        return any(position in path for path in self.paths)


class Subject:
    """A solution's kernel or, with `part=1`, its reducer."""

    def __init__(self, solution, part=0, problems=None):
        solution = solution.with_keys(preload_arguments=False)  # whose padding is no line of the program
        self._target, self._image = solution.target, code_object_of(solution)
        self._counters = counters_of(solution.target)
        self._assembly = generator().render(solution)[part]
        self._encoder = Encoder(find_toolchain(), solution.target)
        self._statements = statements(self._assembly.code)
        self._rows = [row for row, text in enumerate(self._statements) if not text.endswith(":")]
        self.program = [self._statements[row] for row in self._rows]
        info = self._info = plan(solution).info
        chosen = [case for case in cases(info) if (case.name in problems if problems else _adds_paths(case))]
        launches = {case.name: Trial(info, case).launches() for case in chosen}
        # There a workgroup's path depends on the others, and on counters that a fault leaves half-way.
        self._afresh = {case.name: partial(Trial, info, case) for case in chosen if case.one_launch}
        self._runs = [self._record(name, each, part) for name, each in launches.items() if each[part:]]

    def _record(self, case, all_launches, part):
        for earlier in all_launches[:part]:
            _launch(self._image, earlier)
        trace, launch = Trace(), all_launches[part]
        _launch(self._image, launch, observer=trace)
        positions = {
            each.address: at for at, each in enumerate(emulator.instructions(self._image, launch.kernel))
        }
        by_paths, count = {}, launch.threads // self._counters.wave_size
        for number in range(launch.workgroups):
            waves = [trace.waves[(number, 0, 0), wave] for wave in range(count)]
            steps = [
                [(positions[step.instruction.address], step.accesses) for step in wave] for wave in waves
            ]
            by_paths.setdefault(tuple(tuple(at for at, _ in wave) for wave in steps), (number, steps))
        workgroups = {
            number: Workgroup(self.program, steps, self._counters, case in self._afresh)
            for number, steps in by_paths.values()
        }
        assert not any(each.unordered(self.program) for each in workgroups.values()), (
            f"unsafe as built: {case}"
        )
        return Run(case, launch, workgroups, {path for paths in by_paths for path in paths})

    def between(self, first_label, last_label):
        """The positions of the instructions between two labels."""
        return range(
            *(bisect(self._rows, self._statements.index(label)) for label in (first_label, last_label))
        )

    def mutants(self):
        found = []
        for position, text in enumerate(self.program):
            if text == "s_barrier":
                found.append(Mutant("barrier dropped", position, FILLER))
            if text.startswith("s_barrier_"):
                found.append(Mutant("half a barrier dropped", position, FILLER))
            if text.startswith("s_barrier_signal"):
                wait = self.program.index("s_barrier_wait -1", position)
                found.append(Mutant("barrier dropped", position, FILLER, wait))
            for name, count in counts_in(text).items():
                if count < self._counters.capacities[name]:
                    found.append(Mutant(f"{name}cnt loosened", position, loosened(text, name)))
            if text.startswith("s_set_vgpr_msb"):
                found.append(Mutant("MSB switch dropped", position, FILLER))
            if text.startswith(_GUARDS):
                found.append(Mutant("guard dropped", position, ""))
            if text.startswith("s_nop"):
                found.append(Mutant("nop dropped", position, ""))
                if count := int(text.split()[1]):
                    found.append(Mutant("nop shortened", position, f"s_nop {count - 1}"))
        return found

    def judge(self, mutants):
        """Each mutant's outcome: one of `SETTLED`, unless the two verdicts differ."""
        nops = [mutant for mutant in mutants if mutant.kind.startswith("nop")]
        verdicts = self._ask_llvm(nops) if nops else {}
        judges = dict.fromkeys(("guard dropped", "xcnt loosened"), self._outcome_of_guard)
        judges["MSB switch dropped"] = self._outcome_of_switch
        return {
            mutant: judges[mutant.kind](mutant)
            if mutant.kind in judges
            else self._outcome(mutant, *verdicts.get(mutant) or self._ask_orderings(mutant))
            for mutant in mutants
        }

    def _outcome_of_guard(self, mutant):
        """Distance cures few of RDNA's hazards, so LLVM must see whole paths. Only survivors need that."""
        if not (runs := [run for run in self._runs if run.reaches(mutant.position)]):
            return "not reached"
        if fault := self.fault(mutant, runs):
            return "caught" if fault.kind == "hazard" else f"FALSE ALARM: {fault}"
        paths = {path for run in runs for path in run.paths if mutant.position in path}
        codes = [self._as_straight_code(mutant, path) for path in paths]
        reports = zip(codes, missing_wait_states(self._target, codes), strict=True)
        missing = [(code, each) for code, report in reports for each in report]
        if escaped := [each for code, each in missing if not _only_lengthens_a_scaled_gap(code, each)]:
            return f"ESCAPED: {escaped[0]}"
        return "caught by LLVM alone" if missing else "needless"

    def _outcome_of_switch(self, mutant):
        if not (runs := [run for run in self._runs if run.reaches(mutant.position)]):
            return "not reached"
        image = self._mutated_image(mutant)
        if not all(verify_kernel(self._info, image, only=run.case).passed for run in runs):
            return "caught"
        for run in runs:
            built, mutated = (_vector_instructions(each, run) for each in (self._image, image))
            if built != mutated:
                return f"ESCAPED: {min(mutated - built)}"
        return "needless"

    def _as_straight_code(self, mutant, path):
        texts = (mutant.replacement if at == mutant.position else self.program[at] for at in path)
        filler = _DRAINING_FILLER if self._target == "gfx1250" else FILLER
        return "\n".join(filler if re.match(r"s_(c?branch|endpgm)", text) else text for text in texts)

    def _outcome(self, mutant, unsafe, others):
        """`unsafe` are the runs that the independent judge objects to; `others` reach the mutant too."""
        if not unsafe and not others:
            return "not reached"
        fault = self.fault(mutant, unsafe or others)
        if not fault and unsafe and self._only_parts_a_load_from_a_store(mutant):
            return "caught by LLVM alone"
        if not fault:
            return f"ESCAPED on {unsafe[0].case}" if unsafe else "needless"
        # LLVM lacks a few wait-state rules, so there the emulator may be the stricter.
        return "caught" if unsafe or fault.kind == "hazard" else f"FALSE ALARM: {fault}"

    def _only_parts_a_load_from_a_store(self, mutant):
        """LLVM ends a run of loads before any store, atomic or load to LDS. The emulator has no such rule."""
        before, nop, after = self.program[mutant.position - 1 : mutant.position + 2]
        stores = after.startswith(("buffer_store", "buffer_atomic")) or after.endswith(" lds")
        return before.startswith("buffer_") and nop == "s_nop 0" and stores

    def fault(self, mutant, runs=None):
        image = self._mutated_image(mutant)
        for run in runs or self._runs:
            try:
                if trial := self._afresh.get(run.case):
                    _launch(image, *trial().launches())
                else:
                    _launch(image, run.launch, workgroups=list(run.workgroups))
            except emulator.Fault as fault:
                return fault
        return None

    def _ask_orderings(self, mutant):
        changes = mutant.changes
        program = [changes.get(at, text) for at, text in enumerate(self.program)]
        reaching = [run for run in self._runs if run.reaches(mutant.position)]
        unsafe = [run for run in reaching if any(each.unordered(program) for each in run.workgroups.values())]
        return unsafe, [] if unsafe else self._distinct_surroundings(mutant.position, reaching)

    def _distinct_surroundings(self, position, runs):
        return list({run.case: run for run in _windows(position, runs).values()}.values())

    def _ask_llvm(self, mutants):
        """LLVM sees each stretch of a path around the nop as straight code."""
        asked = [
            (mutant, *each) for mutant in mutants for each in _windows(mutant.position, self._runs).items()
        ]
        codes = [self._as_straight_code(mutant, window) for mutant, window, _ in asked]
        verdicts = {mutant: ({}, {}) for mutant in mutants}
        for (mutant, _, run), missing in zip(asked, missing_wait_states(self._target, codes), strict=True):
            verdicts[mutant][not missing][run.case] = run
        return {mutant: [list(runs.values()) for runs in both] for mutant, both in verdicts.items()}

    def _mutated_image(self, mutant):
        lines = list(self._statements)
        for position, text in mutant.changes.items():
            lines[self._rows[position]] = text
        code = self._encoder.encode(self._assembly.with_code("\n".join(lines))).code
        start = Elf(self._image).symbols[self._assembly.name].offset
        return self._image[:start] + code + self._image[start + len(code) :]


def _windows(position, runs):
    """Each different stretch of a path around the instruction, with the first run that has it."""
    windows = {}
    for run in runs:
        for path in run.paths:
            for time in (time for time, at in enumerate(path) if at == position):
                windows.setdefault(path[max(0, time - _LONGEST_HAZARD) : time + _LONGEST_HAZARD + 1], run)
    return windows


def _vector_instructions(image, run):
    """Those that a run executes, with the registers that they then name."""
    _launch(image, run.launch, observer=(trace := Trace()), workgroups=list(run.workgroups))
    executed = {step.instruction for steps in trace.waves.values() for step in steps}
    return {str(each) for each in executed if not each.text.startswith("s_")}


def _adds_paths(case):
    """Problems that differ from the others only in their values, or in how far they go, add no path."""
    return not (case.corners or case.is_ranged or case.exponent or case.nan_first or case.name in _REPETITIVE)


def _launch(image, launch, **options):
    arguments = [each if isinstance(each, bytes) else emulator.Pointer(each) for each in launch.arguments]
    grid, block = (launch.workgroups, 1, 1), (launch.threads, 1, 1)
    emulator.launch(image, launch.kernel, grid, block, arguments, **options)


def tally(subject, mutants):
    """Counts by (kind, outcome), and a line for each mutant on which the verdicts differ."""
    outcomes = subject.judge(mutants)
    disputes = [
        f"instruction {mutant.position}, `{subject.program[mutant.position]}`, {mutant.kind}: {outcome}"
        for mutant, outcome in outcomes.items()
        if outcome not in SETTLED
    ]
    return Counter((mutant.kind, outcome) for mutant, outcome in outcomes.items()), disputes


def _only_lengthens_a_scaled_gap(code, missing):
    """After a scaled WMMA we leave LLVM 22's gap of 8. Triton's binaries, and so the emulator, need 4."""
    earlier = [line for line in code.splitlines()[: missing.position] if line.startswith("v_")]
    has_wmma = [any(line.startswith("v_wmma_scale") for line in earlier[-gap:]) for gap in (4, 9)]
    return has_wmma == [False, True]
