"""Everything in `out/dist/`, and what must hold before a target's folder may ship."""

import hashlib
import json
import shutil
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from subtile.base.errors import SubtileError
from subtile.base.version import __version__
from subtile.c_runtime.library import SONAME, development_files, runtime_files
from subtile.contract.launch import launch_plan
from subtile.contract.solution import Solution
from subtile.index import FORMAT_VERSION, INDEX_FILE, Index, read_index
from subtile.release.archives import write_tarball, write_wheel
from subtile.release.deb import DEB
from subtile.release.payload import Format, Payload, read
from subtile.release.rpm import RPM
from subtile.release.settings import Settings, licence_files, settings
from subtile.release.tensile import NOT_EXPORTED_FILE, PROFILES, ROCBLAS_7_2, Profile, export
from subtile.release.tensile.export import LeftOut
from subtile.toolchain.elf import Elf
from subtile.verify import Verdict

NATIVE_FORMATS = (DEB, RPM)
_VERIFIED = "Matrix multiplication kernels that subtile generated and verified."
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
    rocblas: tuple[Sequence[Index], LeftOut] = ((), []),
    llvm: str | None = None,
    digest: str = "",
    **chosen: str | None,
) -> list[str]:
    """Fill the empty folder `dist` for the targets in `verdicts`, and return notes on what was left out.

    `project` may have licence files. `other_shards` are those of its targets that are packaged apart.
    `rocblas` has the verified libraries that were derived for that host, and what they leave out.
    `digest` and `chosen` are the arguments of `settings`.
    """
    release = _Release(settings(digest, **chosen), toolchain, licence_files(project), dist)
    libraries = [shippable(lib / target, target, verdicts[target]) for target in sorted(verdicts)]
    notes = []
    try:
        for library in libraries:
            notes += release.write_target(library, verdicts[library.target])
        notes += release.write_runtime()
        if fat:
            release.write_fat(fat, verdicts)
        for profile in PROFILES:
            notes += _export_note(
                profile, export(libraries, profile, dist / profile.folder, other_shards, llvm=llvm)
            )
        left_out = export(rocblas[0], ROCBLAS_7_2, dist / ROCBLAS_7_2.folder, left_out=rocblas[1])
        notes += _export_note(ROCBLAS_7_2, left_out)
        for host in sorted(path.name for path in dist.iterdir() if path.is_dir()):
            for library in libraries:
                notes += release.write_export(host, library.target, verdicts[library.target])
    except OSError as error:
        raise SubtileError(f"cannot write the packages in {dist}: {error}") from error
    return list(dict.fromkeys(notes))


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
        summary = f"GEMM kernels for AMD {target} GPUs"
        about = f"{_VERIFIED} This package has their code objects, and the index that selects among them."
        payload = Payload(self.settings, target, summary, about, files, target)
        payload = self._documented(payload, {target: verdicts})
        reason = write_wheel(payload, self.dist)
        return [f"skipped the wheel for {target}: {reason}"] * bool(reason) + self._write_all(payload)

    def write_export(self, host: str, target: str, verdicts: Sequence[Verdict]) -> list[str]:
        """Package a target's share of each folder that was exported for a host library."""
        files = {
            f"lib/subtile-{host}/{target}/{folder.name}/{path.name}": path
            for folder in sorted((self.dist / host).iterdir())
            if any(folder.glob(f"*{target}*co"))
            for path in sorted(folder.iterdir())
            if target in path.name or not ("gfx" in path.name or path.name == NOT_EXPORTED_FILE)
        }
        summary = f"GEMM kernels for {host} on AMD {target} GPUs"
        about = f"{_VERIFIED} This package has them as {host} loads them, in a folder for each ROCm release."
        payload = Payload(self.settings, f"{host}-{target}", summary, about, files)
        return self._write_all(self._documented(payload, {target: verdicts})) if files else []

    def write_runtime(self) -> list[str]:
        """Write the C runtime as one tarball, and apart from its headers for each distribution."""
        about = "libsubtile selects a GEMM kernel for a problem and launches it on a HIP stream."
        payload = Payload(self.settings, "runtime", "C runtime for subtile's GEMM kernels", about, {})
        payload, libdir = payload._replace(is_for_this_cpu=True), self.settings.libdir or "lib"
        whole = payload._replace(files=runtime_files(libdir) | development_files(libdir))
        notes = self._write_all(self._documented(whole, {}), ())
        for native in NATIVE_FORMATS:
            if self.settings.prefix == "/usr":
                libdir = self.settings.libdir or native.system_libdir
            runtime = payload._replace(files=runtime_files(libdir), library=f"{libdir}/{SONAME}")
            headers = payload._replace(
                label=native.development,
                summary=f"{payload.summary} (development files)",
                description=f"{about} This package has its header, and its files for CMake and pkg-config.",
                files=development_files(libdir),
                develops=payload.label,
            )
            for part in (runtime, headers):
                notes += self._write_native(self._documented(part, {}), native)
        return notes

    def write_fat(self, fat: Sequence[Path], verdicts: Mapping[str, Sequence[Verdict]]) -> None:
        files = {f"lib/subtile-fat/{path.name}": path for path in fat}
        payload = Payload(self.settings, "fat", "GEMM kernels for several AMD GPUs", _VERIFIED, files)
        self._write_all(self._documented(payload, verdicts), ())

    def _write_all(self, payload: Payload, formats: Sequence[Format] = NATIVE_FORMATS) -> list[str]:
        """Write the tarball with a copy of its manifest, and the distributions' packages."""
        write_tarball(payload, self.dist)
        manifest = payload.files[f"share/subtile/{payload.label}/manifest.json"]
        (self.dist / f"{payload.stem()}.manifest.json").write_bytes(read(manifest))
        return [note for native in formats for note in self._write_native(payload, native)]

    def _write_native(self, payload: Payload, native: Format) -> list[str]:
        if not shutil.which(native.tool):
            return [f"skipped the {native.suffix} packages: {native.tool} is not installed"]
        native.write(payload, self.dist)
        return []

    def _documented(self, payload: Payload, verdicts: Mapping[str, Sequence[Verdict]]) -> Payload:
        """Add the payload's licences and its manifest."""
        share = f"share/subtile/{payload.label}"
        files = {**payload.files, **{f"{share}/licenses/{name}": x for name, x in self.licences.items()}}
        contents = ((name, read(source)) for name, source in files.items() if not isinstance(source, str))
        manifest = {
            "package": payload.name,
            "versions": {
                "package": payload.version,
                "subtile": __version__,
                "toolchain": self.toolchain,
                "index_format": str(FORMAT_VERSION),
            },
            "files": {
                name: {"sha256": hashlib.sha256(content).hexdigest(), "bytes": len(content)}
                for name, content in contents
            },
            "verification": {
                target: {
                    verdict.kernel: {"passed": verdict.passed, "problems": verdict.problems}
                    for verdict in results
                }
                for target, results in verdicts.items()
            },
        }
        text = json.dumps(manifest, indent=2, sort_keys=True) + "\n"
        return payload._replace(files=files | {f"{share}/manifest.json": text.encode()})


def _export_note(profile: Profile, left_out: LeftOut) -> list[str]:
    reasons = Counter(item["reason"] for item in left_out)
    lines = "".join(f"\n  {count}: {reason}" for reason, count in reasons.most_common())
    note = f"{len(left_out)} not exported, listed in {profile.folder}/{NOT_EXPORTED_FILE}{lines}"
    return [note] if left_out else []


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
