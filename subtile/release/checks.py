"""What must hold before a target's folder may ship."""

from collections.abc import Collection, Sequence
from pathlib import Path

from subtile.base.errors import SubtileError
from subtile.contract.launch import launch_plan
from subtile.index import Index, read_index
from subtile.toolchain.elf import Elf
from subtile.verify import Verdict

_MOST_NAMES = 5


def shippable(folder: Path, target: str, verdicts: Sequence[Verdict]) -> Index:
    """Give the folder's index, once every kernel in it has passed and is where the index says."""
    library = read_index(folder, target)
    failed = {verdict.kernel for verdict in verdicts if not verdict.passed}
    _refuse(target, "these kernels failed verification", failed)
    unverified = set(library.names()) - {verdict.kernel for verdict in verdicts}
    _refuse(target, "these kernels have not been verified", unverified)
    _check_symbols(library)
    return library


def _check_symbols(library: Index) -> None:
    folder = library.path.parent
    strays = {path.name for path in folder.glob("*.co")} - library.code_objects.keys()
    _refuse(library.target, f"{folder} holds code objects that its index does not list", strays)
    listed: dict[str, set[str]] = {file: set() for file in library.code_objects}
    for entry in library:
        listed[entry.code_object].update(step.kernel for step in launch_plan(entry.info).steps)
    for file, names in listed.items():
        symbols = set(Elf(library.load_code_object(file)).kernels)
        _refuse(library.target, f"the index lists kernels that {file} lacks", names - symbols)
        _refuse(library.target, f"{file} holds kernels that the index does not list", symbols - names)


def _refuse(target: str, fault: str, names: Collection[str]) -> None:
    if names:
        more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
        raise SubtileError(
            f"cannot package {target}: {fault}: {', '.join(sorted(names)[:_MOST_NAMES])}{more}"
        )
