"""How a call fails."""

from enum import IntEnum


class Status(IntEnum):
    """The values of `hipError_t` that we return."""

    Success = 0
    InvalidValue = 1
    OutOfMemory = 2
    NotInitialized = 3
    InvalidConfiguration = 9
    MissingConfiguration = 52
    InvalidDeviceFunction = 98
    NoDevice = 100
    InvalidDevice = 101
    InvalidImage = 200
    NoBinaryForGpu = 209
    FileNotFound = 301
    InvalidHandle = 400
    IllegalState = 401
    NotFound = 500
    NotReady = 600
    LaunchFailure = 719
    NotSupported = 801
    StreamCaptureUnsupported = 900
    Unknown = 999

    @property
    def hip_name(self) -> str:
        return f"hipError{self.name}" if self else "hipSuccess"


class Failure(Exception):
    """The call returns `status`. A `report` is printed; what programs try in the normal way has none."""

    def __init__(self, status: Status, report: str = "") -> None:
        super().__init__(status, report)
        self.status, self.report = status, report
