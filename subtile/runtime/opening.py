"""The arguments of `Library.open`, checked and turned into a catalog and a device."""

from os import PathLike
from pathlib import Path
from typing import Any

from subtile.base.target_ids import processor_of
from subtile.contract.kernel import MOST_COMPUTE_UNITS
from subtile.index import Index
from subtile.index.installed import installed_library
from subtile.index.reader import open_index
from subtile.index.writer import index_of
from subtile.runtime.call import Device
from subtile.runtime.catalog import Catalog
from subtile.runtime.emulated import EmulatedDevice
from subtile.runtime.hip import HipDevice
from subtile.runtime.problem import InvalidArgument
from subtile.runtime.selection import Selector
from subtile.runtime.timings import read_calibration, read_timings
from subtile.target import TARGETS

DEVICES = ("emulator", "hip")


def open_catalog(
    target: str | None,
    device: str,
    compute_units: int | None,
    files: dict[str, Any],
    switches: dict[str, Any],
) -> tuple[Catalog, Device, dict[str, Any]]:
    """Also give the arguments with which any process opens the same, on any device."""
    if not isinstance(target, str | None):
        raise InvalidArgument(f"target must be a name such as gfx942, not {target!r}")
    if not isinstance(device, str) or device not in DEVICES:
        raise InvalidArgument(f"device must be one of {', '.join(DEVICES)}, not {device!r}")
    if compute_units is not None and not (
        type(compute_units) is int and 0 < compute_units <= MOST_COMPUTE_UNITS
    ):
        raise InvalidArgument(f"compute_units must be from 1 to {MOST_COMPUTE_UNITS}, not {compute_units!r}")
    for name in (name for name, value in switches.items() if not isinstance(value, bool)):
        raise InvalidArgument(f"{name} must be True or False, not {switches[name]!r}")
    opened_with: dict[str, Any] = {name: absolute(name, x) for name, x in files.items() if x is not None}
    opened_with |= {name: True for name, is_on in switches.items() if is_on}
    runner: Device = EmulatedDevice()
    if device == "hip":
        runner = HipDevice(target)
        target, compute_units = runner.target, compute_units or runner.compute_units
    path, timings, calibration = (files[name] for name in ("path", "timings", "calibration"))
    measured = () if timings is None else read_timings(Path(timings))
    constants = None if calibration is None else read_calibration(Path(calibration))
    folder = installed_library(target and processor_of(target)) if path is None else Path(path)
    index = _no_kernels(target) if folder is None else open_index(folder, target)
    built = Selector(index, measured, compute_units, constants, switches["batch_invariant"])
    catalog = Catalog.on_demand(built) if switches["jit"] or path is None else Catalog(built)
    return catalog, runner, opened_with | {"target": index.target, "compute_units": compute_units}


def absolute(name: str, path: Any) -> str:
    if not isinstance(path, str | PathLike) or "\0" in str(path):
        raise InvalidArgument(f"{name} must be a path, not {path!r}")
    return str(Path(path).absolute())


def _no_kernels(target: str | None) -> Index:
    if target is None or processor_of(target) not in TARGETS:
        given = "" if target is None else f", not {target!r}"
        raise InvalidArgument(f"kernels on demand need a target, one of {', '.join(TARGETS)}{given}")
    return Index(Path(), index_of(processor_of(target), []))
