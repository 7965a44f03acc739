"""The debugger's commands. They are read inside the emulator's breakpoints, so the wave's state is live."""

import cmd
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TextIO

from subtile.base.errors import SubtileError
from subtile.debug.listings import Listing, with_origins
from subtile.debug.state import TYPES, WaveState
from subtile.emulator import Fault
from subtile.emulator.memory import Watch
from subtile.emulator.observer import StoppedWave, Workgroup
from subtile.geometry import AnyPlan
from subtile.verify.reference import FragmentReference
from subtile.verify.verifier import CaseRun

Spot = tuple[str, Workgroup, int, int]  # a kernel, a workgroup, a wave and an address
Tables = dict[str, dict[int, Callable[[StoppedWave], None] | None]]

_SHORT = {"b": "break", "c": "continue", "s": "step", "n": "next", "p": "print", "l": "list", "q": "quit"}
_BREAK = re.compile(r"(.+?)(?: wave (\d{1,9}))?(?: workgroup (\d{1,9}))?")


class Failure(NamedTuple):
    """The instruction that faults, or that stores the first wrong element."""

    message: str
    spot: Spot
    visit: int  # by that wave, from 1


class Breakpoint(NamedTuple):
    text: str
    addresses: set[tuple[str, int]]  # each with its kernel
    wave: str | None
    workgroup: str | None

    def stops(self, spot: Spot) -> bool:
        kernel, workgroup, wave, address = spot
        numbers = (self.wave, wave), (self.workgroup, workgroup[0])
        return (kernel, address) in self.addresses and all(x is None or int(x) == own for x, own in numbers)


class _Restart(Exception):
    pass


class _Quit(Exception):
    pass


def _spot_of(fault: Fault) -> Spot:
    return fault.kernel, fault.workgroup, fault.wave, int(fault.instruction.partition(":")[0], 16)


class Shell(cmd.Cmd):
    prompt = "(subtile) "

    def __init__(
        self,
        run: CaseRun,
        references: Mapping[str, FragmentReference],
        planned: AnyPlan,
        listings: Mapping[str, Listing],
        commands: TextIO,
    ) -> None:
        super().__init__(stdin=commands)
        self.use_rawinput = commands.isatty()
        self._run, self._references, self._planned, self._listings = run, references, planned, listings
        self._tables: Tables = {name: dict.fromkeys(each.rows) for name, each in listings.items()}
        self._breakpoints: list[Breakpoint] = []
        self._failure = self._find_failure()
        self._visits = 0  # of the failure's spot
        self._stopped: tuple[str, StoppedWave] | None = None
        self._until: Callable[[Spot], bool] | None = None  # while stepping, is asked at each instruction

    def debug(self) -> None:
        print(self._run)
        with suppress(_Quit):
            while True:
                with suppress(_Restart):
                    self._run_once()

    def _run_once(self) -> None:
        self._visits, self._until = 0, lambda _: True
        self._arm()
        try:
            complaint = self._run.again().judge(self._references, self._probes)
            outcome = complaint.text if complaint else "the results are right"
        except Fault as fault:
            outcome = with_origins(str(fault), self._listings)
        self._stopped = None
        print(f"the problem has ended: {outcome}")
        self.cmdloop()

    def _probes(self, launch: Any) -> dict[str, Any]:
        return {"breakpoints": self._tables[launch.kernel]}

    def _find_failure(self) -> Failure | None:
        """Find it in advance, as the emulator reports some faults only after the wave has gone on."""
        faults, visits, run = list[Fault](), [0], self._run.again()
        try:
            if not (complaint := self._run.judge(self._references)):
                return None
            watch = Watch(run.counterpart(self._run, complaint.memory), complaint.offset, faults.append)
            run.launch(lambda _: {"watch": watch})
        except Fault as fault:
            faults, complaint = [fault], None
        if not faults:
            return None
        spot, run, stored_at = _spot_of(faults[-1]), self._run.again(), list[int]()

        def count(wave: StoppedWave) -> None:
            visits[0] += (wave.workgroup, wave.wave) == spot[1:3]

        probes = {}
        if complaint:
            faults[-1].cause += f" stores {complaint.subject}\n{complaint.text}"
            memory = run.counterpart(self._run, complaint.memory)
            probes["watch"] = Watch(memory, complaint.offset, lambda _: stored_at.append(visits[0]))
        self._tables[spot[0]][spot[3]] = count if spot[3] in self._tables[spot[0]] else None
        with suppress(Fault):
            run.launch(lambda launch: self._probes(launch) | probes)
        message = f"{faults[-1].cause}" + (f"\n  earlier {faults[-1].earlier}" if faults[-1].earlier else "")
        head = f"{spot[0]}, workgroup {spot[1]}, wave {spot[2]}: "
        return Failure(
            with_origins(head + message, self._listings)[len(head) :], spot, (stored_at or visits)[-1]
        )

    def _arm(self) -> None:
        """Python is called only where it may have to stop."""
        wanted = {each for point in self._breakpoints for each in point.addresses}
        wanted |= {(self._failure.spot[0], self._failure.spot[3])} if self._failure else set()
        for kernel, table in self._tables.items():
            reach = partial(self._reach, kernel)
            for address in self._listings[kernel].rows:
                table[address] = reach if self._until or (kernel, address) in wanted else None

    def _reach(self, kernel: str, wave: StoppedWave) -> None:
        spot, failure = (kernel, wave.workgroup, wave.wave, wave.instruction.address), self._failure
        is_failing = False
        if failure and spot == failure.spot:
            self._visits += 1
            is_failing = self._visits == failure.visit
        if is_failing or (self._until and self._until(spot)) or any(x.stops(spot) for x in self._breakpoints):
            self._stopped, self._until = (kernel, wave), None
            if failure and is_failing:
                print(f"stopped before the failure: {failure.message}")
            self._print_position()
            self.cmdloop()
            self._arm()

    def _here(self) -> tuple[Spot, Listing]:
        if not self._stopped:
            raise SubtileError("the problem has ended; `run` starts it again")
        kernel, wave = self._stopped
        return (kernel, wave.workgroup, wave.wave, wave.instruction.address), self._listings[kernel]

    def _instruction(self) -> tuple[int, Listing]:
        spot, listing = self._here()
        return spot[3], listing

    def _state(self) -> WaveState:
        spot, listing = self._here()
        assert self._stopped
        return WaveState(self._stopped[1], listing, self._planned, spot[0])

    def _print_position(self) -> None:
        (kernel, workgroup, wave, address), listing = self._here()
        of = f"{kernel}, " * (len(self._listings) > 1)
        print(f"{of}workgroup {workgroup}, wave {wave}, at {address:#06x}\n  {listing.describe(address)}")

    def _go_until(self, arrives: Callable[[int], bool]) -> bool:
        """Resume until this wave reaches an address that passes the test, or ends."""
        own, listing = self._here()
        ends = {at for at, row in listing.rows.items() if "s_endpgm" in listing.lines[row].text.split()[:1]}
        latest = [own[3]]

        def until(spot: Spot) -> bool:
            if spot[:3] != own[:3]:
                return latest[0] in ends
            latest[0] = spot[3]
            return arrives(spot[3])

        self._until = until
        return True

    def precmd(self, line: str) -> str:
        if not self.use_rawinput:
            print("" if line == "EOF" else line)
        word, *rest = line.partition("#")[0].split() or [""]
        return " ".join([_SHORT.get(word.lower(), "quit" if word == "EOF" else word.lower()), *rest])

    def onecmd(self, line: str) -> bool:
        """A mistake ends a script, but not a person's session."""
        try:
            return super().onecmd(line)
        except SubtileError as error:
            if not self.use_rawinput:
                raise SubtileError(f"`{line}`: {error}") from None
            print(f"error: {error}")
            return False

    def emptyline(self) -> bool:
        return self.use_rawinput and super().emptyline()

    def default(self, line: str) -> None:
        raise SubtileError("there is no such command; `help` lists them")

    def do_break(self, text: str) -> None:
        """break FILE:LINE|LABEL|0xADDRESS [wave N] [workgroup N]: stop there. Alone, list the breakpoints."""
        if match := _BREAK.fullmatch(text):
            found = {(name, at) for name, each in self._listings.items() for at in _addresses(each, match[1])}
            if not found:
                raise SubtileError(f"no instruction of this kernel is at {match[1]}")
            self._breakpoints.append(Breakpoint(text, found, match[2], match[3]))
        for number, each in list(enumerate(self._breakpoints, 1))[-1 if text else 0 :]:
            print(f"breakpoint {number}: {each.text}, in {len(each.addresses)} of the kernel's places")

    def do_delete(self, text: str) -> None:
        """delete [N]: remove one breakpoint, or all."""
        if text and not 1 <= _number(text) <= len(self._breakpoints):
            raise SubtileError("there is no such breakpoint; `break` lists them")
        del self._breakpoints[slice(_number(text) - 1, _number(text)) if text else slice(None)]

    def do_continue(self, _: str) -> bool:
        """continue: run to a breakpoint, or to just before the fault or the store of a wrong element."""
        return bool(self._here())

    def do_step(self, text: str) -> bool:
        """step [N]: run this wave's next N instructions. At a barrier, the other waves catch up."""
        left = iter(range(_number(text or "1") - 1))
        return self._go_until(lambda _: next(left, None) is None)

    def do_next(self, _: str) -> bool:
        """next: run this wave until it reaches another line."""
        address, listing = self._instruction()
        own = listing.lines[listing.rows[address]].places[:1]
        return self._go_until(
            lambda at: not any(x.line for x in own) or listing.lines[listing.rows[at]].places[:1] != own
        )

    def do_run(self, _: str) -> None:
        """run: start the problem again."""
        raise _Restart

    def do_quit(self, _: str) -> None:
        """quit: leave."""
        raise _Quit

    def do_where(self, _: str) -> None:
        """where: show the wave, its instruction, and the lines that placed that one."""
        address, listing = self._instruction()
        self._print_position()
        _print(f"  from {place}" for place in listing.lines[listing.rows[address]].places[1:])

    def do_list(self, text: str) -> None:
        """list [N]: show N lines of the listing on each side."""
        address, listing = self._instruction()
        row, reach = listing.rows[address], _number(text or "5")
        for line in listing.lines[max(row - reach, 0) : row + reach + 1]:
            at = "" if line.address is None else f"{line.address:#06x}"
            code = line.text.partition("//")[0].rstrip() if at else line.text
            print(f"{'=>' * (line.address == address):2} {at:6} {code:<72} {line.origin}".rstrip())

    def do_registers(self, _: str) -> None:
        """registers: list the names that hold here, with the scalars' values."""
        state = self._state()
        for name, registers in state.names.items():
            print(next(state.show(name)) if registers.file == "s" else f"{name} ({registers})")

    def do_print(self, text: str) -> None:
        """print REGISTER [TYPE] [lanes FIRST-LAST]: as in `print accum+4`, or `print v[8:11] bf16`."""
        (name, *_), kind, lanes = _options(text, 1, 1)
        _print(self._state().show(name, kind, lanes))

    def do_lds(self, text: str) -> None:
        """lds a|b [BUFFER] [TYPE] [lines FIRST-LAST]: show an operand's tile, with its swizzle undone.
        lds ADDRESS [BYTES] [TYPE]: show bytes as they lie."""
        (where, *rest), kind, lines = _options(text, 1, 2)
        if where.lower() in ("a", "b"):
            _print(self._state().tile(where.lower(), _number(rest[0]) if rest else 0, kind, lines))
        else:
            _print(self._state().lds(_number(where), _number(rest[0]) if rest else 128, kind or "hex"))


def _addresses(listing: Listing, place: str) -> list[int]:
    """Find a label, an address, or the start of each run of instructions from a line."""
    if labels := [listing.labels[name] for name in (place, f".L{place}") if name in listing.labels]:
        return labels[:1]
    if re.fullmatch(r"0x[0-9a-fA-F]+", place):
        return [at for at in [int(place, 16)] if at in listing.rows]
    lines = [line for line in listing.lines if line.address is not None and not line.is_inserted]
    ending = "/" + place.removeprefix("./")
    inside = [any(f"/{each}".endswith(ending) for each in line.places) for line in lines]
    starts = zip(lines, inside, [False, *inside], strict=False)
    return [line.address or 0 for line, own, before in starts if own and not before]


def _options(text: str, fewest: int, most: int) -> tuple[list[str], str | None, range | None]:
    """Take a type and a range off a command's words."""
    words, span = text.split(), None
    if match := re.search(r" (?:lane|line)s? (\d{1,9})(?:-(\d{1,9}))?(?!\S)", text):
        words, span = text.replace(match[0], "").split(), range(int(match[1]), int(match[2] or match[1]) + 1)
    kind = words.pop() if len(words) > 1 and words[-1] in TYPES else None
    if not fewest <= len(words) <= most:
        raise SubtileError(
            f"`help` with the command's name shows its words. The types are {', '.join(TYPES)}"
        )
    return words, kind, span


def _number(text: str) -> int:
    if not re.fullmatch(r"\d{1,9}|0x[0-9a-fA-F]{1,8}", text):
        raise SubtileError(f"`{text}` is not a number")
    return int(text, 16 if "x" in text else 10)


def _print(lines: Iterable[str]) -> None:
    for line in lines:
        print(line)
