"""Libraries by name. A name is the text of `Library.open`'s arguments, so it holds in every process."""

import json

from subtile.runtime.library import Library

_CPU = -1  # as `Tensor.get_device` has it
_GIVEN: dict[str, Library] = {}  # by name
_ON_DEVICES: dict[tuple[str, int], Library] = {}
_RETIRED: list[Library] = []  # a captured graph may still launch their kernels


def library_name(lib: Library) -> str:
    """Name a library for the operators. In this process they then use `lib` itself, and open no other."""
    name = json.dumps(lib._opened_with)
    if _GIVEN.get(name) is not lib:
        _GIVEN[name] = lib
        _RETIRED.extend(each for key, each in _ON_DEVICES.items() if key[0] == name and key[1] != _CPU)
        for key in [key for key in _ON_DEVICES if key[0] == name]:
            del _ON_DEVICES[key]
    return name


def in_use(lib: Library) -> Library:
    """Give the library of the same name that the operators already use, so that it keeps serving."""
    return _GIVEN.get(json.dumps(lib._opened_with), lib)


def is_invariant(library: str) -> bool:
    return "batch_invariant" in json.loads(library)


def on_device(library: str, device: int) -> Library:
    """Give the library on the emulator, or on a GPU, which must be current."""
    if (found := _ON_DEVICES.get((library, device))) is None:
        if library not in _GIVEN:
            _GIVEN[library] = Library.open(**json.loads(library))
        found = _GIVEN[library]._reopened("emulator" if device == _CPU else "hip")
        _ON_DEVICES[library, device] = found
    return found
