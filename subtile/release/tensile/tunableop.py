"""TunableOp's result files in a merged folder. PyTorch adds rows to them, which later merges keep."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from subtile.base.errors import SubtileError
from subtile.base.target_ids import processor_of
from subtile.release.tensile.overrides import TunedChoice, tunableop_rows
from subtile.tune import tables

FILE = "tunableop.csv"  # as `PYTORCH_TUNABLEOP_FILENAME` names it
PATTERN = "tunableop*.csv"
_GPUS = 8  # PyTorch puts its GPU's number before the dot


class ResultsFile(NamedTuple):
    validators: dict[str, str]  # PyTorch ignores a file whose versions and GPU are not its own
    rows: dict[str, str]  # the solution and time, by operator and parameters

    @classmethod
    def read(cls, path: Path) -> "ResultsFile":
        found = cls({}, {})
        with tables.open_text(path) as text:
            for _, line in tables.lines(text):
                cells = [cell for cell in tables.cells(line) if cell]
                if len(cells) > 1 and cells[0].lower() == "validator":
                    found.validators[cells[1]] = ",".join(cells[2:])
                elif len(cells) > 2:  # a spreadsheet may have given the time a decimal comma
                    rest = ",".join(cell.replace(",", ".") for cell in cells[2:])
                    found.rows[",".join(cells[:2])] = rest
        return found

    @property
    def target(self) -> str:
        return processor_of(self.validators.get("GCN_ARCH_NAME", "no GPU that it names"))

    def text(self) -> str:
        validators = (f"Validator,{key},{value}\n" for key, value in self.validators.items())
        return "".join([*validators, *(f"{key},{rest}\n" for key, rest in self.rows.items())])


def results_files(
    folder: Path, given: Path | None, choices: Mapping[str, Sequence[TunedChoice]], removed: Collection[int]
) -> dict[str, str]:
    """Renew our rows in the folder's files, and add those of `given`. `removed` are indices that are gone."""
    files = {path.name: ResultsFile.read(path) for path in folder.glob(PATTERN)}
    if given:
        new = _checked(given, choices)
        for name in (FILE.replace(".", f"{gpu}.") for gpu in range(_GPUS)):
            old = files.get(name, new)
            if old.rows and old.validators != new.validators:
                raise SubtileError(
                    f"{folder / name} has results for other versions or another GPU than {given}: remove it"
                )
            files[name] = ResultsFile(new.validators, old.rows | new.rows)
    gone = {f"Gemm_Hipblaslt_{index}" for index in removed}
    texts = {}
    for name, file in files.items():
        ours = tunableop_rows(choices.get(file.target, ()))
        kept = {key: rest for key, rest in file.rows.items() if rest.partition(",")[0] not in gone}
        texts[name] = file._replace(rows=kept | ours).text()
    return texts


def _checked(path: Path, targets: Collection[str]) -> ResultsFile:
    file = ResultsFile.read(path)
    if not file.validators:
        raise SubtileError(
            f"{path} has no Validator rows, without which PyTorch ignores it; "
            "name a file that PyTorch wrote under PYTORCH_TUNABLEOP_ENABLED=1"
        )
    if file.target not in targets:
        raise SubtileError(f"{path} is for {file.target}, but the kernels are for {', '.join(targets)}")
    return file
