"""The report stage: a cached study of each drawn kernel, and one page of them all."""

from subtile.base.user_files import writing
from subtile.build import jobs
from subtile.build.manifest import Kernel, Shard
from subtile.build.sources import code_digest
from subtile.build.stages import Stages
from subtile.build.storage import digest
from subtile.build.verification import Verification
from subtile.contract.utilities import GEMM

_PAGE = "report.html"


class Report:
    def __init__(self, stages: Stages, verification: Verification) -> None:
        from subtile.report import sample

        self._stages, self._session, self._verification = stages, stages.session, verification
        self._studies = {
            kernel: self._session.cache.get(self._key(kernel), share=True)
            for kernel in sample([x for x in verification.kernels if x.info.solution.problem.kernel == GEMM])
        }
        self._meter = self._session.meter("study", sum(not study for study in self._studies.values()))

    def is_current(self, shard: Shard) -> bool:
        return not self._missing(shard)

    def study(self, shard: Shard) -> None:
        need = jobs.Requirement("modeller", code_digest("modeller"))
        code_object, workers = self._stages.read_code_object(shard), self._session.workers
        inputs = self._stages.manifest.snapshot, self._session.options.llvm

        def study(kernel: Kernel) -> None:
            made = workers.run(need, jobs.study, *inputs, kernel.geometry, code_object, brief=False)
            self._studies[kernel] = made
            self._session.cache.put(self._key(kernel), made)

        for _ in self._session.threads.map(study, self._missing(shard)):
            self._meter.advance(1)

    def _missing(self, shard: Shard) -> list[Kernel]:
        return [kernel for kernel, study in self._studies.items() if kernel.shard is shard and not study]

    def write(self) -> str:
        """Write the page, and return a note for the user."""
        from subtile.report import Row, render

        generation, passed = self._stages.generation, self._verification.verdicts
        rows = [
            Row(
                kernel.info,
                generation.record(kernel).code_bytes,
                kernel.libraries,
                passed[kernel].passed if kernel in passed else None,
                self._studies.get(kernel),
            )
            for kernel in self._verification.kernels
        ]
        page, file = self._session.options.out_folder / _PAGE, self._stages.outputs.scratch_file()
        with writing(page):
            file.write_text(render(rows), encoding="utf-8")
        self._stages.outputs.replace_file(_PAGE, file)
        self._session.cache.enforce_limit()
        return f"wrote {page}"

    def _key(self, kernel: Kernel) -> str:
        return digest(
            "study", code_digest("modeller"), kernel.key, kernel.info
        )  # a line may move, and no byte
