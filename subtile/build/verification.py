"""The verify stage. A pass is cached by the kernel's bytes; a failure is always run again."""

import shlex
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import msgpack

from subtile.base.errors import SubtileError
from subtile.base.user_files import write_output
from subtile.build import jobs
from subtile.build.manifest import Kernel, Shard
from subtile.build.meter import Meter
from subtile.build.sources import code_digest
from subtile.build.stages import Stages
from subtile.build.storage import digest
from subtile.contract.abi import abi_of

if TYPE_CHECKING:
    from subtile.runtime.hip import HipDevice
    from subtile.verify import Verdict

_BATCH = 4  # kernels that travel with one copy of their code object
_MOST_SHOWN = 20


class VerificationFailed(SubtileError):
    """Some kernel gave a wrong result or faulted."""


class Verification:
    def __init__(self, stages: Stages) -> None:
        self._stages, self._session, self._options = stages, stages.session, stages.session.options
        self._gpu = _local_gpu() if self._options.device == "hip" and not self._options.scheduler else None
        # A pass on a GPU counts only for that one, and which a scheduler's workers have is not known here.
        self._is_cached = not self._options.problem and (self._options.device != "hip" or bool(self._gpu))
        self._fingerprint = self._gpu and self._gpu.fingerprint
        self.kernels = self._runnable(stages.manifest.select(self._options.kernels))
        if self._options.sample:  # by name, so that one stays in the sample while others come and go
            self.kernels.sort(key=lambda kernel: digest(kernel.label))
            del self.kernels[self._options.sample :]
        self._sizes, self._seed = self._options.sizes_and_seed()
        for size in self._sizes:  # refused before any kernel runs
            from subtile.verify.cases import sized

            for kernel in self.kernels:
                sized(kernel.info, size)
        self._selected = set(self.kernels)
        self._located = cache(self._locate)
        self._shards = {kernel.shard for kernel in self.kernels}
        self.checked: set[Kernel] = set()  # in this run
        self.verdicts: dict[Kernel, Verdict] = {}
        for kernel in self.kernels if self._is_cached else ():
            if payload := self._session.cache.get(self._key(kernel), share=True):
                self.verdicts[kernel] = _verdict(payload)
        self._pending = self._selected - self.verdicts.keys()

    @property
    def failed(self) -> list[Kernel]:
        return [
            kernel for kernel in self.kernels if kernel in self.verdicts and not self.verdicts[kernel].passed
        ]

    def by_target(self) -> dict[str, list["Verdict"]]:
        verdicts: dict[str, list[Verdict]] = {target: [] for target in self._stages.manifest.targets}
        for kernel in filter(self.verdicts.__contains__, self.kernels):
            verdicts[kernel.target].append(self.verdicts[kernel])
        return verdicts

    def is_current(self, shard: Shard) -> bool:
        return shard not in self._shards or self._pending.isdisjoint(shard.kernels)

    def check(self, shard: Shard) -> None:
        """Check a shard's pending kernels, or all if it is current, as under `doit --always-execute`."""
        wanted = self._selected if self.is_current(shard) else self._pending
        kernels = [kernel for kernel in shard.kernels if kernel in wanted]
        size = _BATCH if len(self._pending) > 16 * _BATCH * self._session.slots else 1
        batches = [kernels[start : start + size] for start in range(0, len(kernels), size)]
        check = partial(self._check, self._stages.read_code_object(shard))
        for count in self._session.threads.map(check, batches):
            self._meter.advance(count)

    @cached_property
    def _meter(self) -> Meter:
        return self._session.meter("check", len(self._pending))

    def _check(self, code_object: bytes, kernels: list[Kernel]) -> int:
        options = self._options
        verdicts = self._session.workers.run(
            jobs.Requirement("verifier", code_digest("verifier")),
            jobs.verify,
            [kernel.info for kernel in kernels],
            code_object,
            {
                "device": options.device,
                "fragments": self._stages.manifest.snapshot.fragments,
                "only": options.problem,
                "sizes": self._sizes,
                "seed": self._seed,
            },
            brief=len(self._pending) == 1,
        )
        for kernel, verdict in zip(kernels, verdicts, strict=True):
            self.verdicts[kernel] = verdict
            self.checked.add(kernel)
            if verdict.passed and self._is_cached:
                self._session.cache.put(self._key(kernel), msgpack.packb(verdict))
        return len(kernels)

    def conclude(self) -> None:
        self._session.cache.enforce_limit()
        if self._options.junit:
            write_output(self._options.junit, self._junit())
        self.raise_failures()

    def raise_failures(self) -> None:
        if failed := self.failed:
            lines = [f"{len(failed)} of {len(self.kernels)} kernels failed verification"]
            lines += [f"\n{kernel.label}: {self._failure(kernel)}" for kernel in failed[:_MOST_SHOWN]]
            if len(failed) > _MOST_SHOWN:
                lines.append(f"\nand {len(failed) - _MOST_SHOWN} more; --junit FILE records them all")
            raise VerificationFailed("\n".join(lines))

    def _runnable(self, kernels: list[Kernel]) -> list[Kernel]:
        """Keep the kernels of this machine's GPU, which runs only its own target's."""
        if self._gpu is None or self._options.targets:
            return kernels
        target = self._gpu.target
        if target not in self._stages.manifest.targets:
            raise SubtileError(f"no spec has a solution for this machine's GPU, a {target}")
        if not (runnable := [kernel for kernel in kernels if kernel.target == target]):
            raise SubtileError(f"none of these solutions is for this machine's GPU, a {target}")
        return runnable

    def _key(self, kernel: Kernel) -> str:
        device, solution = self._options.device, kernel.info.solution
        return digest(
            "verify",
            code_digest("verifier"),
            # The verifier generates the kernels that an export adds.
            code_digest("generator") if abi_of(solution).companions(solution) else None,
            self._session.toolchain.identity,
            device,
            self._fingerprint,
            self._stages.generation.record(kernel).content,
            kernel.info,
            self._sizes,
            self._seed,
            self._stages.manifest.fragment_inputs(kernel.summary.uses),
        )

    def _failure(self, kernel: Kernel) -> str:
        options, verdict = self._options, self.verdicts[kernel]
        flags = {
            "--target": kernel.target,
            "--problem": verdict.failed_problem,
            "--seed": self._seed,
            "--device": options.device if options.device != "emulator" else None,
            "--llvm": options.llvm,
            "-C": options.project if options.project.absolute() != Path.cwd() else None,
            "--out": options.out,
        }
        words = [word for flag, value in flags.items() if value for word in (flag, str(value))]
        words += [word for size in options.verify_sizes for word in ("--size", size)]
        return (
            f"{self._located(kernel)}\n  reproduce: {shlex.join(['subtile', 'verify', kernel.name, *words])}"
        )

    def _locate(self, kernel: Kernel) -> str:
        """Add files and lines to a failure. That generates the kernel again, so only those shown get them."""
        if self._options.device != "emulator":  # a GPU names no instruction
            return self.verdicts[kernel].message
        inputs = self._stages.manifest.snapshot, self._options.llvm, kernel.geometry
        failure = self._stages.read_code_object(kernel.shard), self.verdicts[kernel].message
        need = jobs.Requirement("modeller", code_digest("modeller"))
        return self._session.workers.run(need, jobs.locate, *inputs, *failure, brief=True)

    def _junit(self) -> bytes:
        from xml.etree import ElementTree

        root = ElementTree.Element("testsuites", tests=str(len(self.kernels)), failures=str(len(self.failed)))
        for target in self._stages.manifest.targets:
            kernels = [kernel for kernel in self.kernels if kernel.target == target]
            failures = sum(not self.verdicts[kernel].passed for kernel in kernels)
            name = f"{target}.{self._options.device}"
            suite = ElementTree.SubElement(
                root, "testsuite", name=name, tests=str(len(kernels)), failures=str(failures)
            )
            for kernel in kernels:
                case = ElementTree.SubElement(suite, "testcase", classname=name, name=kernel.name)
                if not self.verdicts[kernel].passed:
                    text = "".join(c if c.isprintable() or c == "\n" else " " for c in self._failure(kernel))
                    ElementTree.SubElement(case, "failure", message=text.partition("\n")[0]).text = text
        ElementTree.indent(root)
        return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True))


def _local_gpu() -> "HipDevice":
    from subtile.runtime.hip import HipDevice

    return HipDevice()


def _verdict(payload: bytes) -> "Verdict":
    from subtile.verify import Verdict

    return Verdict(*msgpack.unpackb(payload))
