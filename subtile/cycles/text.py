"""A profile as text for a terminal."""

from subtile.cycles.figures import Event, LoopProfile, Phase, Profile
from subtile.cycles.operations import IssueKind
from subtile.cycles.schedule import Cause

KIND_NAMES = {
    IssueKind.MFMA: "MFMA",
    IssueKind.VALU: "vector",
    IssueKind.LDS: "LDS",
    IssueKind.MEMORY: "memory",
    IssueKind.SALU: "scalar",
    IssueKind.SCALAR_LOAD: "scalar load",
    IssueKind.BRANCH: "branch",
    IssueKind.WAIT: "wait",
    IssueKind.BARRIER: "barrier",
    IssueKind.NOP: "nop",
    IssueKind.PRIORITY: "priority",
    IssueKind.END: "end",
}


def summary(profile: Profile) -> str:
    phases = {"prologue": profile.prologue, "loop": profile.loop, "epilogue": profile.epilogue}
    phases["whole"] = profile.whole
    if profile.main_loop:
        phases["steady pass"] = _one_pass(profile.main_loop)
    plural = "s side by side" if profile.workgroups > 1 else ""
    rows = [
        [f"modelled, {profile.workgroups} workgroup{plural}", *phases],
        ["cycles", *(f"{phase.cycles:,}" for phase in phases.values())],
        ["MFMA utilisation", *(f"{phase.utilisation:.1%}" for phase in phases.values())],
    ]
    for cause in profile.whole.stalls:
        stalls = (round(phase.stalls.get(cause, 0)) for phase in phases.values())
        rows.append([f"idle: {cause}", *(f"{cycles:,}" if cycles else "-" for cycles in stalls)])
    width = max(len(row[0]) for row in rows)
    table = [row[0].ljust(width) + "".join(cell.rjust(13) for cell in row[1:]) for row in rows]
    return "\n".join([*table, "", *_loop_lines(profile.main_loop)])


def timeline(profile: Profile) -> str:
    """One steady pass of the first wave, with every gap between its MFMAs marked."""
    if not profile.main_loop:
        return ""
    events = profile.main_loop.timeline
    mfmas = [event for event in events if event.operation.kind is IssueKind.MFMA]
    busy_until = _end(mfmas[-1]) - profile.main_loop.timeline_cycles if mfmas else 0
    lines = [f"{'cycle':>6}  {'gap':>4}  instruction"]
    for event in events:
        gap = 0
        if event.operation.kind is IssueKind.MFMA:
            gap, busy_until = event.issued - busy_until, _end(event)
        lines.append(f"{event.issued:>6}  {gap if gap > 0 else '':>4}  {event.operation.text}{_notes(event)}")
    return "\n".join(lines)


def _end(mfma: Event) -> int:
    return mfma.issued + mfma.operation.cycles


def _notes(event: Event) -> str:
    notes = []
    if event.held and event.cause not in (Cause.MATRIX_UNIT, Cause.ISSUE):
        notes.append(f"held {event.held}: {event.cause}")
    if event.lds and event.lds.conflict_cycles:
        notes.append(f"{event.lds.conflict_cycles} cycles of bank conflicts")
    return f"    // {'; '.join(notes)}" if notes else ""


def _one_pass(loop: LoopProfile) -> Phase:
    cycles = round(loop.steady.cycles / loop.passes)
    stalls = {cause: total / loop.passes for cause, total in loop.steady.stalls.items()}
    return Phase(cycles, loop.steady.utilisation * cycles, stalls)


def _loop_lines(loop: LoopProfile | None) -> list[str]:
    if not loop:
        return ["No loop made a whole pass."]
    counts = loop.counts
    lines = ["One wave's pass: " + ", ".join(f"{n} {KIND_NAMES[kind]}" for kind, n in counts.kinds.items())]
    if counts.others_per_mfma is not None:
        lines.append(
            f"{counts.others_per_mfma:.3f} other instructions per MFMA, at most {counts.longest_run} in a row"
        )
    lines.append(
        f"{counts.lds_writes} ds_write, {counts.drains} vmcnt(0), "
        f"{loop.conflict_cycles} cycles of LDS bank conflicts in the workgroup"
    )
    return lines
