"""Streams, events, and graphs that are captured from one stream."""

from dataclasses import dataclass
from typing import NamedTuple

from subtile.emulated_hip.errors import Failure, Status
from subtile.emulated_hip.gpu import RELAXED, Gpu, Int, Stream, Work, provides

_NON_BLOCKING = 1
_INSTRUCTIONS_PER_MILLISECOND = 1e6


@dataclass
class Mark:
    """A place in a stream's work."""

    stream: Stream
    clock: int | None = None  # once the stream has come to it

    def reach(self) -> None:
        while self.clock is None and self.stream.waiting:
            self.stream.waiting.popleft()()


@dataclass
class Event:
    mark: Mark | None = None


class Graph(NamedTuple):
    work: list[Work]


@provides("hipStreamCreate")
def create_stream(gpu: Gpu, out: int) -> None:
    create_stream_with_flags(gpu, out, 0)


@provides("hipStreamCreateWithFlags", "hipStreamCreateWithPriority")
def create_stream_with_flags(gpu: Gpu, out: int, flags: Int) -> None:
    gpu.program.put("Q", out, gpu.handle(Stream(is_blocking=not flags & _NON_BLOCKING)))


@provides("hipStreamDestroy")
def destroy_stream(gpu: Gpu, stream: int) -> None:
    gpu.thing(stream, Stream).drain()
    gpu.destroy(stream, Stream)


@provides("hipStreamSynchronize", "hipStreamQuery")
def wait_for_stream(gpu: Gpu, stream: int) -> None:
    """Asking counts as waiting, or a program that polls would never end."""
    gpu.wait_for(stream)


@provides("hipDeviceSynchronize")
def wait_for_device(gpu: Gpu) -> None:
    gpu.refuse_during_capture()
    gpu.wait_for_all()


@provides("hipEventCreate", "hipEventCreateWithFlags")
def create_event(gpu: Gpu, out: int) -> None:
    gpu.program.put("Q", out, gpu.handle(Event()))


@provides("hipEventDestroy")
def destroy_event(gpu: Gpu, event: int) -> None:
    gpu.destroy(event, Event)


@provides("hipEventRecord", "hipEventRecordWithFlags")
def record_event(gpu: Gpu, event: int, stream: int) -> None:
    mark = gpu.thing(event, Event).mark = Mark(gpu.thing(stream, Stream))
    gpu.submit(stream, lambda: setattr(mark, "clock", gpu.clock))


@provides("hipEventSynchronize", "hipEventQuery")
def wait_for_event(gpu: Gpu, event: int) -> None:
    if mark := gpu.thing(event, Event).mark:
        mark.reach()


@provides("hipStreamWaitEvent")
def wait_in_stream(gpu: Gpu, stream: int, event: int) -> None:
    if mark := gpu.thing(event, Event).mark:
        if mark.stream.captured is not None and mark.stream is not gpu.thing(stream, Stream):
            raise Failure(Status.NotSupported, "the emulated GPU captures graphs from one stream only")
        gpu.submit(stream, mark.reach)


@provides("hipEventElapsedTime")
def elapsed_time(gpu: Gpu, out: int, start: int, stop: int) -> None:
    first, last = (gpu.thing(event, Event).mark for event in (start, stop))
    if first is None or last is None:
        raise Failure(Status.InvalidHandle)
    if first.clock is None or last.clock is None:
        raise Failure(Status.NotReady)
    gpu.program.put("f", out, (last.clock - first.clock) / _INSTRUCTIONS_PER_MILLISECOND)


@provides("hipStreamBeginCapture")
def begin_capture(gpu: Gpu, handle: int) -> None:
    stream = gpu.thing(handle, Stream)
    if stream is gpu.null_stream:
        raise Failure(Status.StreamCaptureUnsupported, "the null stream cannot be captured")
    if stream.captured is not None:
        raise Failure(Status.IllegalState)
    stream.captured, stream.capture_id = [], gpu.handle(None)


@provides("hipThreadExchangeStreamCaptureMode")
def exchange_capture_mode(gpu: Gpu, address: int) -> None:
    (mode,) = gpu.program.get("I", address)
    if mode > RELAXED:
        raise Failure(Status.InvalidValue)
    gpu.program.put("I", address, gpu.thread.capture_mode)
    gpu.thread.capture_mode = mode


@provides("hipStreamGetCaptureInfo")
def describe_capture(gpu: Gpu, handle: int, status: int, capture_id: int) -> None:
    is_capturing(gpu, handle, status)
    if capture_id and (stream := gpu.thing(handle, Stream)).captured is not None:
        gpu.program.put("Q", capture_id, stream.capture_id)


@provides("hipStreamIsCapturing")
def is_capturing(gpu: Gpu, stream: int, out: int) -> None:
    gpu.program.put("i", out, gpu.thing(stream, Stream).captured is not None)


@provides("hipStreamEndCapture")
def end_capture(gpu: Gpu, handle: int, out: int) -> None:
    stream = gpu.thing(handle, Stream)
    work, stream.captured = stream.captured, None
    if work is None:
        raise Failure(Status.IllegalState)
    gpu.program.put("Q", out, gpu.handle(Graph(work)))


@provides("hipGraphInstantiate", "hipGraphInstantiateWithFlags")
def instantiate(gpu: Gpu, out: int, graph: int) -> None:
    gpu.program.put("Q", out, gpu.handle(gpu.thing(graph, Graph)))


@provides("hipGraphLaunch")
def launch_graph(gpu: Gpu, graph: int, stream: int) -> None:
    for work in gpu.thing(graph, Graph).work:
        gpu.submit(stream, work)


@provides("hipGraphDestroy", "hipGraphExecDestroy")
def destroy_graph(gpu: Gpu, graph: int) -> None:
    gpu.destroy(graph, Graph)
