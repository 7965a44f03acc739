"""What a program can ask about the GPU and about errors."""

import struct
from contextlib import suppress

from subtile.base.rounding import ceil_div
from subtile.emulated_hip.errors import Failure, Status
from subtile.emulated_hip.gpu import Gpu, Int, provides
from subtile.emulated_hip.products import PRODUCTS
from subtile.emulator.hardware import MAX_WORKGROUP_SIZE
from subtile.emulator.targets import TARGETS

HIP_VERSION = 70253211
PROPERTIES_BYTES = 1472

# Field of hipDeviceProp_tR0600: (offset, format, the hipDeviceAttribute_t of each of its values).
FIELDS = {
    "name": (0, "256s", ()),
    "totalGlobalMem": (288, "Q", ()),
    "sharedMemPerBlock": (296, "Q", (74,)),
    "warpSize": (308, "i", (87,)),
    "maxThreadsPerBlock": (320, "i", (56,)),
    "maxThreadsDim": (324, "3i", (26, 27, 28)),
    "maxGridSize": (336, "3i", (29, 30, 31)),
    "clockRate": (348, "i", (5,)),
    "major": (360, "i", (23,)),
    "minor": (364, "i", (61,)),
    "multiProcessorCount": (388, "i", (63,)),
    "canMapHostMemory": (400, "i", (3,)),
    "unifiedAddressing": (604, "i", (85,)),
    "memoryClockRate": (608, "i", (60,)),
    "memoryBusWidth": (612, "i", (59,)),
    "l2CacheSize": (616, "i", (19,)),
    "managedMemory": (652, "i", (24,)),
    "memoryPoolsSupported": (744, "i", (88,)),
    "gcnArchName": (1160, "256s", ()),
    "maxSharedMemoryPerMultiProcessor": (1416, "Q", (10002,)),
}
_PHYSICAL_MULTIPROCESSORS, _XCCS = 10015, 10018
_BUS_BITS = 8192


def _properties(gpu: Gpu) -> dict[str, tuple[int | bytes, ...]]:
    name = gpu.settings.target
    architecture, product = TARGETS[name].architecture, PRODUCTS[name]
    units = gpu.settings.compute_units or product.compute_units
    is_radeon = architecture.is_rdna and not architecture.is_cdna5  # which counts pairs of compute units
    values: dict[str, int | bytes] = {
        "name": f"emulated {name}".encode(),
        "totalGlobalMem": gpu.settings.memory,
        "sharedMemPerBlock": architecture.lds_bytes,
        "warpSize": architecture.wave_size,
        "maxThreadsPerBlock": MAX_WORKGROUP_SIZE,
        "clockRate": product.clock_mhz * 1000,
        "major": int(name[3:-2]),
        "minor": int(name[-2]),
        "multiProcessorCount": ceil_div(units, 2) if is_radeon else units,
        "memoryClockRate": product.memory_gb_per_s * 10**6 * 4 // _BUS_BITS,  # kHz, at two transfers a cycle
        "memoryBusWidth": _BUS_BITS,
        "l2CacheSize": product.l2_mebibytes << 20,
        "gcnArchName": (name if architecture.is_rdna else f"{name}:sramecc+:xnack-").encode(),
        "maxSharedMemoryPerMultiProcessor": architecture.lds_bytes,
    }
    values |= dict.fromkeys(
        ("canMapHostMemory", "unifiedAddressing", "managedMemory", "memoryPoolsSupported"), 1
    )
    limits = {"maxThreadsDim": (MAX_WORKGROUP_SIZE,) * 3, "maxGridSize": ((1 << 31) - 1, 1 << 16, 1 << 16)}
    return {**{field: (value,) for field, value in values.items()}, **limits}


def _check(gpu: Gpu, device: int) -> None:
    if device >= gpu.settings.devices:
        raise Failure(Status.InvalidDevice if gpu.settings.devices else Status.NoDevice)


@provides("hipGetDevicePropertiesR0600")
def get_properties(gpu: Gpu, out: int, device: Int) -> None:
    _check(gpu, device)
    record = bytearray(PROPERTIES_BYTES)
    for field, values in _properties(gpu).items():
        offset, layout, _ = FIELDS[field]
        struct.pack_into(f"<{layout}", record, offset, *values)
    gpu.program.write(out, bytes(record))


@provides("hipDeviceGetAttribute")
def get_attribute(gpu: Gpu, out: int, attribute: Int, device: Int) -> None:
    _check(gpu, device)
    properties = _properties(gpu)
    known = {
        number: value
        for field, values in properties.items()
        for number, value in zip(FIELDS[field][2], values, strict=False)
    }
    known[_PHYSICAL_MULTIPROCESSORS] = properties["multiProcessorCount"][0]
    known[_XCCS] = PRODUCTS[gpu.settings.target].dies
    if attribute not in known:
        raise Failure(Status.NotSupported, f"the emulated GPU does not have attribute {attribute}")
    gpu.program.put("i", out, known[attribute])


@provides("hipInit")
def initialize(gpu: Gpu) -> None:
    _check(gpu, 0)


@provides("hipRuntimeGetVersion", "hipDriverGetVersion")
def get_version(gpu: Gpu, out: int) -> None:
    gpu.program.put("i", out, HIP_VERSION)


@provides("hipGetDeviceCount")
def count_devices(gpu: Gpu, out: int) -> None:
    gpu.program.put("i", out, gpu.settings.devices)
    _check(gpu, 0)


@provides("hipGetDevice")
def get_device(gpu: Gpu, out: int) -> None:
    _check(gpu, 0)
    gpu.program.put("i", out, gpu.thread.device)


@provides("hipSetDevice")
def set_device(gpu: Gpu, device: Int) -> None:
    _check(gpu, device)
    gpu.thread.device = device


@provides("hipDeviceGet")
def device_by_number(gpu: Gpu, out: int, device: Int) -> None:
    _check(gpu, device)
    gpu.program.put("i", out, device)


@provides("hipDeviceGetName")
def get_name(gpu: Gpu, out: int, room: Int, device: Int) -> None:
    _check(gpu, device)
    if not room:
        raise Failure(Status.InvalidValue)
    gpu.program.write(out, f"emulated {gpu.settings.target}".encode()[: room - 1] + b"\0")


@provides("hipPeekAtLastError")
def peek_at_error(gpu: Gpu) -> int:
    return gpu.thread.last_error


@provides("hipGetLastError", "hipExtGetLastError")
def take_error(gpu: Gpu) -> int:
    status, gpu.thread.last_error = gpu.thread.last_error, Status.Success
    return status


@provides("hipGetErrorName", "hipGetErrorString")
def error_name(gpu: Gpu, number: Int) -> int:
    status = Status.Unknown
    with suppress(ValueError):
        status = Status(number)
    return gpu.arena.constant(status.hip_name.encode() + b"\0")


@provides("rsmi_init")
def initialize_monitor(gpu: Gpu) -> None:
    """ROCm SMI's success is 0 too."""


@provides("rsmi_num_monitor_devices")
def count_monitored_devices(gpu: Gpu, out: int) -> None:
    gpu.program.put("I", out, gpu.settings.devices)


@provides("rsmi_dev_pci_id_get")
def get_bus_address(gpu: Gpu, _device: Int, out: int) -> None:
    """Programs match it with the one in HIP's properties, which is 0."""
    gpu.program.put("Q", out, 0)


@provides("rsmi_dev_metrics_xcd_counter_get")
def count_dies(gpu: Gpu, _device: Int, out: int) -> None:
    gpu.program.put("H", out, PRODUCTS[gpu.settings.target].dies)
