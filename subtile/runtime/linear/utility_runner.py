"""Take a call of one of `utilities` from its arguments to its launch. Plans are cached as a layer's are."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from subtile.runtime.call import Device, Launch, Tensor, launches
from subtile.runtime.hip import HipDevice, PackedCall
from subtile.runtime.linear.arrays import Arrays
from subtile.runtime.linear.results import Allocate, allocator
from subtile.runtime.linear.runner import MOST_PLANS, describe, is_immutable
from subtile.runtime.linear.utilities import UtilityCall
from subtile.runtime.mx import unpack_bits
from subtile.runtime.problem import Problem
from subtile.runtime.streams import stream_handle
from subtile.runtime.utility import chooser
from subtile.runtime.views import FP4_PAIRS

Check = Callable[..., UtilityCall]  # of the arrays, the target and the options


class _CachedPlan(NamedTuple):
    call: PackedCall
    allocators: list[Allocate]


class UtilityRunner:
    def __init__(self, device: Device, target: str) -> None:
        self._device, self._target = device, target
        self._gpu = device if isinstance(device, HipDevice) else None
        self._plans: dict[Hashable, _CachedPlan] = {}

    def run(
        self,
        load: Callable[..., Any],
        check: Check,
        given: dict[str, Any],
        options: tuple[Any, ...],
        stream: Any,
    ) -> Sequence[Any]:
        """Give new arrays of results, of the kind of the first in `given`."""
        values, key, plan = tuple(given.values()), None, None
        if self._gpu:
            with suppress(AttributeError, BufferError, RuntimeError, TypeError, ValueError):
                # True equals 1 and 1.0, and the checks tell them apart.
                key, addresses, handle, _owners = describe(
                    self._gpu, values, [check, *options, *map(type, options)], stream
                )
                plan = self._plans.get(key)
        if plan is None:
            arrays = Arrays(stream_handle(stream, values), **given)
            utility, key = check(arrays, self._target, *options), key if is_immutable(options) else None
            return self._check_and_run(load, utility, arrays, [*given], key)
        results, places = zip(*(allocate(values[0], handle) for allocate in plan.allocators), strict=True)
        plan.call.run([*addresses, *places], handle)
        return results

    def _check_and_run(
        self, load: Callable[..., Any], utility: UtilityCall, arrays: Arrays, names: list[str], key: Hashable
    ) -> Sequence[Any]:
        call, example = utility.call, arrays.given[names[0]]
        is_empty, ld_a = not call.m * call.n, call.tensors["a"].ld
        problem = Problem(utility.kind, call.m or 1, call.n or 1, call.k, 1, ld_a, 0, 0)
        _, entry, code_object = load(chooser(problem, None), None, arrays.stream)
        allocators = [
            allocator(example, *each, self._device, zeroed=is_empty and all(each.shape))
            for each in utility.results.values()
        ]
        results = [allocate(example, arrays.stream)[0] for allocate in allocators]
        arrays.given |= dict(zip(utility.results, results, strict=True))
        if not is_empty:
            written = {name: Tensor(arrays[name].memory) for name in utility.results}
            work = launches(entry.info, call._replace(tensors={**call.tensors, **written}))
            self._device.run(code_object, work, written["d"].memory, arrays.stream)
            if key:
                self._cache(key, arrays, [*names, *written], code_object, work, allocators)
        return [_one_to_a_byte(each) for each in results]

    def _cache(
        self,
        key: Hashable,
        arrays: Arrays,
        names: list[str],
        code_object: bytes,
        work: list[Launch],
        allocators: list[Allocate],
    ) -> None:
        """Keep a call's plan, if its kernel reads nothing but the GPU's arrays as they were given."""
        places: dict[Hashable, int] = {
            id(x.memory): names.index(name) for name, x in arrays.views.items() if not x.on_host
        }
        if self._gpu and all(id(memory) in places for launch in work for memory in launch.memories):
            if len(self._plans) >= MOST_PLANS:
                self._plans.clear()
            self._plans[key] = _CachedPlan(PackedCall(self._gpu, code_object, work, places), allocators)


def _one_to_a_byte(result: Any) -> Any:
    """Give fp4 as NumPy has it."""
    is_packed = isinstance(result, np.ndarray) and result.dtype == FP4_PAIRS
    return unpack_bits(result, 4).view("float4_e2m1fn") if is_packed else result
