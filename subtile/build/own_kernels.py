"""A solution's `source` to its kernels: check the file against its entry, and measure its code."""

import re
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import msgpack

from subtile.base.errors import SubtileError
from subtile.base.rounding import round_up
from subtile.contract.arguments import Argument
from subtile.contract.kernel import KernelInfo, Resources
from subtile.contract.keys import spell
from subtile.contract.launch import LaunchStep, launch_plan, units
from subtile.contract.own_launch import MOST_BYTES
from subtile.contract.solution import Solution
from subtile.contract.utilities import GEMM
from subtile.target import TARGETS
from subtile.toolchain import Toolchain
from subtile.toolchain.elf import Elf
from subtile.toolchain.encoder import Encoded
from subtile.toolchain.linker import link
from subtile.toolchain.sources import SourceError, SourceFile, SourceKernel, kernel_of

_GENERATED_NAME = re.compile(r"gemm_\w+?_[TN]{2}_\d+x\d+x\d+_w\d+x\d+")
_MOST_LISTED = 5


class BuiltSource(NamedTuple):
    """The plan of a source kernel, with its code."""

    solution: Solution
    info: KernelInfo
    kernels: tuple[Encoded, ...]
    listing: str
    warnings: tuple[str, ...]
    file: SourceFile  # with no text, if it is a code object
    symbols: tuple[str, ...]  # of its kernels, in that file


class Contradiction(SubtileError):
    """A source does not fit its entry. The arguments are the solution, the key to blame and the rule."""


def build_source(info: KernelInfo, file: SourceFile, toolchain: Toolchain) -> BuiltSource:
    """Complete the plan `info` with the kernel's own code, resources and modelled speed."""
    from subtile.tune.replay import replayed

    solution, target = info.solution, TARGETS[info.solution.target]
    try:
        elf = file.code_object(solution.target, toolchain)
        symbols = _symbols(solution, file, elf)
        found = [kernel_of(elf, symbol, bool(target.arch.agprs)) for symbol in symbols]
        found[0] = found[0].with_more_lds(solution.own.dynamic_lds)
        declared = min(_declared_bytes(found[0]), MOST_BYTES) if solution.own.arguments else 0
        info = info._replace(resources=_resources(info, found[0]), argument_bytes=round_up(declared, 4))
        steps = launch_plan(info).steps
        for symbol, kernel, step in zip(symbols, found, steps, strict=True):
            _check(solution, file, symbol, kernel, step)
    except Contradiction:
        raise
    except SubtileError as error:
        rule = str(error) if isinstance(error, SourceError) else f"{file.path}: {error}"
        raise Contradiction(solution, "source", rule) from error
    except (LookupError, TypeError, AttributeError) as error:
        raise Contradiction(solution, "source", f"the metadata of {file.path} is damaged") from error
    kernels = tuple(
        Encoded(step.kernel, each.code, each.descriptor, _metadata(each, step), solution.own.waive)
        for each, step in zip(found, steps, strict=True)
    )
    code_object, warning = linked(kernels, solution.target, toolchain), None
    if solution.problem.kernel == GEMM:
        info, warning = replayed(info, code_object)
    text = file.text or _disassembly(code_object, kernels)
    kept = file if file.text else file._replace(files={file.path: b""})
    return BuiltSource(solution, info, kernels, text, (warning,) if warning else (), kept, tuple(symbols))


def linked(kernels: Iterable[Encoded], target: str, toolchain: Toolchain) -> bytes:
    with tempfile.TemporaryDirectory(prefix="subtile-") as folder:
        link(kernels, target, toolchain, output := Path(folder, "kernels.co"))
        return output.read_bytes()


def _symbols(solution: Solution, file: SourceFile, elf: Elf) -> list[str]:
    """Find the file's kernel for each of the solution's launches. Later ones add a suffix to the first."""
    present, suffixes = elf.kernels, [unit.suffix for unit in units(solution)]
    if not present:
        raise SourceError(f"{file.path} has no kernel: it needs a descriptor, from `.amdhsa_kernel`")
    first = solution.own.symbol or min(present, key=len)
    wanted = [first + suffix for suffix in suffixes]
    shown = present[:_MOST_LISTED]
    listed = ", ".join(f"{name} ({file.place_of(_descriptor(name))})" for name in shown)
    listed += f" and {len(present) - len(shown)} more" * (present != shown)
    if not solution.own.symbol and not set(present) <= set(wanted):
        rule = f"{file.path} has several kernels, so name one with `symbol`: {listed}"
        raise Contradiction(solution, "source", rule)
    for name in (name for name in wanted if name not in present):
        key = "symbol" if name == first else "source"
        raise Contradiction(solution, key, f"the entry needs a kernel {name}, and {file.path} has {listed}")
    return wanted


def _descriptor(symbol: str) -> str:
    return rf"\.amdhsa_kernel\s+{re.escape(symbol)}(?![\w.$])"


def _check(solution: Solution, file: SourceFile, symbol: str, kernel: SourceKernel, step: LaunchStep) -> None:
    def contradiction(key: str, field: str, rule: str) -> Contradiction:
        return Contradiction(solution, key, f"{file.place_of(_descriptor(symbol), field)}: {rule}")

    target, metadata = TARGETS[solution.target], kernel.metadata
    named, own = (_GENERATED_NAME.match(name) for name in (symbol, solution.name))
    if named and own and named[0] != own[0]:
        rule = f"this kernel is called {named[0]}, but its entry gives {own[0]}; rename it if that is meant"
        raise contradiction("source", "", rule)
    if kernel.lds_bytes > target.lds_bytes:
        rule = f"it asks for {kernel.lds_bytes} bytes of LDS, and {target.name} has {target.lds_bytes}"
        raise contradiction("source", "group_segment_fixed_size", rule)
    waves = f"{spell(solution.tuning.waves)} waves are {step.threads} threads"
    if step.threads > (most := metadata.get(".max_flat_workgroup_size", target.max_threads)):
        raise contradiction("waves", "max_flat_workgroup_size", f"it takes at most {most}, and {waves}")
    if (required := metadata.get(".reqd_workgroup_size")) not in (None, [step.threads, 1, 1]):
        raise contradiction("waves", "reqd_workgroup_size", f"it needs {required}, and {waves} along X")
    passed, declared = sum(each.size for each in step.arguments), _declared_bytes(kernel)
    lacks_some = bool(_explicit(kernel)) and declared > round_up(passed, 16)
    if lacks_some or passed > MOST_BYTES or 0 < declared < passed:
        rule = f"it takes {declared} bytes of arguments, and its entry passes {passed}"
        raise contradiction("arguments" if solution.own.arguments else "source", "kernarg_size", rule)
    by_offset = {each.offset: each for each in step.arguments if each.name != "padding"}
    for each in _explicit(kernel):
        given = by_offset.get(each[".offset"])
        if given and given.kind != "pointer" and each[".value_kind"] == "global_buffer":
            rule = f"it takes a pointer at offset {given.offset}, where its entry passes `{given.name}`"
            raise contradiction("arguments", rf"\.offset:\s*{given.offset}\b", rule)


def _explicit(kernel: SourceKernel) -> list[dict[str, Any]]:
    return [each for each in kernel.metadata.get(".args", ()) if not each[".value_kind"].startswith("hidden")]


def _declared_bytes(kernel: SourceKernel) -> int:
    return max((each[".offset"] + each[".size"] for each in _explicit(kernel)), default=kernel.argument_bytes)


def _resources(info: KernelInfo, kernel: SourceKernel) -> Resources:
    target = TARGETS[info.solution.target]
    waves = info.resources.threads // target.wave_size
    registers = (kernel.vgprs + kernel.agprs) * kernel.wave_size // target.wave_size
    per_simd = target.vector_registers // round_up(registers, target.register_granule)
    if waves > per_simd * target.simds:
        rule = f"{info.solution.own.source} takes {registers} registers, too many for {waves} waves to fit"
        raise Contradiction(info.solution, "waves", rule)
    by_registers = min(target.max_waves_per_simd, per_simd) * target.simds // waves
    by_lds = target.halves * target.lds_bytes // round_up(kernel.lds_bytes or 1, target.lds_granule)
    threads = waves * kernel.wave_size
    return Resources(threads, kernel.vgprs, kernel.agprs, kernel.lds_bytes, min(by_registers, by_lds))


def _metadata(kernel: SourceKernel, step: LaunchStep) -> bytes:
    """Rename the kernel's metadata. HIP needs some, so what the file leaves out comes from its entry."""
    size = sum(each.size for each in step.arguments)
    entry = {
        ".kernarg_segment_align": 8,
        ".private_segment_fixed_size": kernel.scratch_bytes,
        ".wavefront_size": kernel.wave_size,
        ".sgpr_count": 108,
        ".vgpr_count": kernel.vgprs + kernel.agprs,
        ".max_flat_workgroup_size": step.threads,
        **kernel.metadata,
        ".group_segment_fixed_size": kernel.lds_bytes,
        ".name": step.kernel,
        ".symbol": f"{step.kernel}.kd",
        ".kernarg_segment_size": max(size, kernel.metadata.get(".kernarg_segment_size", 0)),
        ".args": kernel.metadata[".args"] if _explicit(kernel) else list(map(_argument, step.arguments)),
    }
    packed: bytes = msgpack.packb(dict(sorted(entry.items())))
    return packed


def _argument(argument: Argument) -> dict[str, Any]:
    pointer = {".address_space": "global", ".value_kind": "global_buffer"}
    kind = pointer if argument.kind == "pointer" else {".value_kind": "by_value"}
    return {".offset": argument.offset, ".size": argument.size, **kind}


def _disassembly(code_object: bytes, kernels: tuple[Encoded, ...]) -> str:
    from subtile.emulator import instructions

    lines = []
    for name, *_ in kernels:
        lines.append(f"{name}:")
        lines += (f"  {each.text}  // {each.address:#x}" for each in instructions(code_object, name))
    return "\n".join([*lines, ""])
