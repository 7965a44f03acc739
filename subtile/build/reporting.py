"""The report stage: a cached study of each drawn kernel, and one page of them all."""

from subtile.build import jobs
from subtile.build.manifest import Kernel, Shard
from subtile.build.sources import code_digest
from subtile.build.stages import Stages
from subtile.build.storage import digest, writing
from subtile.build.verification import Verification

_PAGE = "report.html"


class Report:
    def __init__(self, stages: Stages, verification: Verification) -> None:
        from subtile.report import sample

        self._stages, self._session, self._verification = stages, stages.session, verification
        self._studies = {
            kernel: self._session.cache.get(self._key(kernel), share=True)
            for kernel in sample(verification.kernels)
        }

    def batches(self, shard: Shard) -> list[list[Kernel]]:
        return [[kernel] for kernel in shard.kernels if kernel in self._studies and not self._studies[kernel]]

    def study(self, shard: Shard, kernels: list[Kernel]) -> None:
        need = jobs.Requirement("modeller", code_digest("modeller"))
        code_object = self._stages.read_code_object(shard)
        for kernel in kernels:
            study = self._session.workers.run(need, jobs.study, kernel.info, code_object, brief=False)
            self._session.cache.put(self._key(kernel), study)
            self._studies[kernel] = study

    def write(self) -> str:
        """Returns a note for the user."""
        from subtile.report import Row, render

        generated, passed = self._session.ledger.kernels, self._verification.verdicts
        rows = [
            Row(
                kernel.info,
                generated[kernel.label].code_bytes,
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
        content = self._session.ledger.kernels[kernel.label].content
        return digest("study", code_digest("modeller"), content, kernel.info)
