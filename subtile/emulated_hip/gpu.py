"""The state of one program's HIP, and the table of the functions that act on it."""

import itertools
import sys
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NewType, TypeVar

from subtile.emulated_hip.arena import Arena
from subtile.emulated_hip.errors import Failure, Status
from subtile.emulated_hip.program import Program
from subtile.emulated_hip.replay import Replay
from subtile.emulated_hip.settings import Settings

# An argument of 32 bits. The other half of its word is garbage, which the server clears.
Int = NewType("Int", int)
Work = Callable[[], None]
Handler = Callable[..., int | None]
Thing = TypeVar("Thing")

HANDLERS: dict[str, Handler] = {}
_DEFAULT_STREAMS = (0, 1, 2)  # null, hipStreamLegacy and hipStreamPerThread
RELAXED = 2  # hipStreamCaptureModeRelaxed


def provides(*functions: str) -> Callable[[Handler], Handler]:
    """A handler takes the `Gpu`, then as many of the function's arguments as it needs.

    It raises `Failure`, or returns None for success, or the result of a function that returns no status.
    """

    def register(handler: Handler) -> Handler:
        HANDLERS.update(dict.fromkeys(functions, handler))
        return handler

    return register


@dataclass
class Thread:
    device: int = 0
    last_error: Status = Status.Success
    capture_mode: int = 0  # hipStreamCaptureMode
    configurations: list[tuple[int, ...]] = field(default_factory=list)  # of `<<<...>>>`


@dataclass(eq=False)
class Stream:
    is_blocking: bool = True  # whether it takes turns with the null stream
    waiting: deque[Work] = field(default_factory=deque)
    captured: list[Work] | None = None  # while it is being captured
    capture_id: int = 0  # of its latest capture

    def drain(self) -> None:
        while self.waiting:
            self.waiting.popleft()()


class Gpu:
    def __init__(self, settings: Settings, program: Program, arena: Arena) -> None:
        self.settings, self.program, self.arena = settings, program, arena
        self.threads: defaultdict[int, Thread] = defaultdict(Thread)
        self.thread = Thread()  # the caller
        self.details: dict[str, object] = {}  # of the present call, for the trace
        self.clock = 0  # wave-instructions run
        self.null_stream = Stream()
        self.replay = Replay(arena) if settings.replay else None
        self.registered: dict[int, tuple[int, str]] = {}  # fat binary and kernel, by its host stub's address
        self._notes: set[object] = set()  # that have been printed
        self._things: dict[int, object] = dict.fromkeys(_DEFAULT_STREAMS, self.null_stream)
        self._handles = itertools.count(0x1000, 0x10)

    def note(self, text: str, subject: object = None) -> None:
        """Print something, once for each subject."""
        if (subject or text) not in self._notes:
            self._notes.add(subject or text)
            print(f"subtile run: {text}", file=sys.stderr)

    def handle(self, thing: object) -> int:
        self._things[handle := next(self._handles)] = thing
        return handle

    def thing(self, handle: int, kind: type[Thing]) -> Thing:
        if not isinstance(thing := self._things.get(handle), kind):
            raise Failure(Status.InvalidHandle, f"{handle:#x} is not the handle of a {kind.__name__.lower()}")
        return thing

    def destroy(self, handle: int, kind: type) -> None:
        if self.thing(handle, kind) is self.null_stream:
            raise Failure(Status.InvalidHandle)
        del self._things[handle]

    def submit(self, handle: int, work: Work) -> None:
        stream = self.thing(handle, Stream)
        if stream.captured is not None:
            stream.captured.append(work)
        elif self.settings.deferred:
            for other in self._ordered_with(stream):
                other.drain()
            stream.waiting.append(work)
        else:
            work()

    def wait_for(self, handle: int) -> None:
        stream = self.thing(handle, Stream)
        if stream.captured is not None:
            raise Failure(
                Status.StreamCaptureUnsupported, "a stream cannot be waited for while it is captured"
            )
        for other in (*self._ordered_with(stream), stream):
            other.drain()

    def wait_for_all(self) -> None:
        """Streams take turns, so that work which wrongly shares memory across them goes wrong."""
        while busy := [stream for stream in self._streams() if stream.waiting]:
            for stream in busy:
                if stream.waiting:
                    stream.waiting.popleft()()

    def refuse_during_capture(self) -> None:
        if any(stream.captured is not None for stream in self._streams()):
            raise Failure(Status.StreamCaptureUnsupported, "this is not allowed while a stream is captured")

    def refuse_unless_relaxed(self) -> None:
        """Refuse a call that a thread may make during a capture only in the relaxed mode."""
        if self.thread.capture_mode != RELAXED:
            self.refuse_during_capture()

    def _streams(self) -> list[Stream]:
        return list(dict.fromkeys(thing for thing in self._things.values() if isinstance(thing, Stream)))

    def _ordered_with(self, stream: Stream) -> list[Stream]:
        if stream is self.null_stream:
            return [other for other in self._streams() if other.is_blocking and other is not stream]
        return [self.null_stream] if stream.is_blocking else []
