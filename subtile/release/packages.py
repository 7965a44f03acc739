"""Everything in `out/dist/`, and what must hold before a target's folder may ship."""

import json
import shutil
import tempfile
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from subtile.base.errors import SubtileError
from subtile.base.user_files import digest_file
from subtile.base.version import __version__
from subtile.c_runtime.library import installed_files
from subtile.contract.launch import launch_plan
from subtile.contract.solution import Solution
from subtile.index import FORMAT_VERSION, INDEX_FILE, Index, read_index
from subtile.release.archives import NATIVE_FORMATS, Payload, write_tarball
from subtile.release.settings import Settings, licence_files, settings
from subtile.release.tensile import NOT_EXPORTED_FILE, PROFILES, export
from subtile.toolchain.elf import Elf
from subtile.verify import Verdict

_MOST_NAMES = 5


def package(
    lib: Path,
    dist: Path,
    *,
    verdicts: Mapping[str, Sequence[Verdict]],
    fat: Sequence[Path] = (),
    toolchain: str,
    project: Path | None = None,
    other_shards: Sequence[Sequence[Solution]] = (),
    **chosen: str | None,
) -> list[str]:
    """Fill the empty folder `dist` for the targets in `verdicts`, and return notes on what was left out.

    `project` may have licence files. `other_shards` are those of its targets that are packaged apart.
    `chosen` are the keywords of `settings`.
    """
    release = _Release(settings(**chosen), toolchain, licence_files(project), dist)
    libraries = [shippable(lib / target, target, verdicts[target]) for target in sorted(verdicts)]
    notes = []
    try:
        for library in libraries:
            notes += release.write_target(library, verdicts[library.target])
        notes += release.write_runtime()
        if fat:
            release.write_fat(fat, verdicts)
        notes += _export_profiles(libraries, other_shards, dist)
    except OSError as error:
        raise SubtileError(f"cannot write the packages in {dist}: {error}") from error
    return notes


class _Release(NamedTuple):
    """What all the packages of one run share."""

    settings: Settings
    toolchain: str
    licences: dict[str, Path]
    dist: Path

    def write_target(self, library: Index, verdicts: Sequence[Verdict]) -> list[str]:
        target, folder = library.target, library.path.parent
        files = {
            f"lib/subtile/{target}/{name}": folder / name for name in (INDEX_FILE, *library.code_objects)
        }
        payload = Payload(self.settings, target, f"GEMM kernels for AMD {target} GPUs", files, target)
        return self._write_every_format(self._documented(payload, {target: verdicts}))

    def write_runtime(self) -> list[str]:
        with tempfile.TemporaryDirectory(prefix="subtile-") as scratch:
            files = {}
            for name, content in installed_files().items():
                files[name] = Path(scratch, Path(name).name)
                files[name].write_bytes(content)
            summary = "C runtime for subtile's GEMM kernels"
            payload = Payload(self.settings, "runtime", summary, files, has_host_code=True)
            return self._write_every_format(self._documented(payload, {}))

    def write_fat(self, fat: Sequence[Path], verdicts: Mapping[str, Sequence[Verdict]]) -> None:
        files = {f"lib/subtile-fat/{path.name}": path for path in fat}
        payload = Payload(self.settings, "fat", "GEMM kernels for several AMD GPUs", files)
        write_tarball(self._documented(payload, verdicts), self.dist)

    def _write_every_format(self, payload: Payload) -> list[str]:
        write_tarball(payload, self.dist)
        notes = []
        for native in NATIVE_FORMATS:
            if shutil.which(native.tool):
                native.write(payload, self.dist)
            else:
                notes.append(
                    f"skipped the {native.suffix} for {payload.label}: {native.tool} is not installed"
                )
        return notes

    def _documented(self, payload: Payload, verdicts: Mapping[str, Sequence[Verdict]]) -> Payload:
        """Add the payload's licences and its manifest, of which a copy stays beside the packages."""
        share = f"share/subtile/{payload.label}"
        files = payload.files | {f"{share}/licenses/{name}": path for name, path in self.licences.items()}
        manifest = {
            "package": payload.name,
            "versions": {
                "package": payload.version,
                "subtile": __version__,
                "toolchain": self.toolchain,
                "index_format": str(FORMAT_VERSION),
            },
            "files": {
                name: {"sha256": digest_file(path), "bytes": path.stat().st_size}
                for name, path in files.items()
            },
            "verification": {
                target: {
                    verdict.kernel: {"passed": verdict.passed, "problems": verdict.problems}
                    for verdict in results
                }
                for target, results in verdicts.items()
            },
        }
        path = self.dist / f"{payload.name}-{payload.version}.manifest.json"
        path.write_text(json.dumps(manifest, indent=2, sort_keys=True) + "\n")
        return payload._replace(files=files | {f"{share}/manifest.json": path})


def _export_profiles(
    libraries: Sequence[Index], other_shards: Sequence[Sequence[Solution]], dist: Path
) -> list[str]:
    notes = []
    for profile in PROFILES:
        folder = f"hipblaslt/{profile.name}"
        left_out = export(libraries, profile, dist / folder, other_shards)
        reasons = Counter(item["reason"] for item in left_out)
        if reasons:
            lines = "".join(f"\n  {count}: {reason}" for reason, count in reasons.most_common())
            notes.append(f"{reasons.total()} not exported, listed in {folder}/{NOT_EXPORTED_FILE}{lines}")
    return notes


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
