"""Everything in `out/dist/`."""

import hashlib
import json
import re
import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from subtile.base.errors import SubtileError
from subtile.base.version import __version__
from subtile.contract.solution import Solution
from subtile.index import FORMAT_VERSION, INDEX_FILE, Index
from subtile.release.archives import NATIVE_FORMATS, Payload, write_tarball
from subtile.release.checks import shippable
from subtile.release.hipblaslt import NOT_EXPORTED_FILE, PROFILES, export
from subtile.verify import Verdict

_VERSION = re.compile(r"[0-9][A-Za-z0-9+~]*(\.[A-Za-z0-9+~]+)*")  # what both dpkg and rpm accept
_LONGEST_VERSION = 64
_CACHE_WARNING = (
    "warning: hipBLASLt caches its choice without the kind of activation or the type of bias, and each of "
    "our kernels has one of each. A process that uses two for the very same shapes must check the choice "
    "with matmulIsAlgoSupported; see docs/hipblaslt.md"
)


def package(
    lib: Path,
    dist: Path,
    *,
    verdicts: Mapping[str, Sequence[Verdict]],
    fat: Sequence[Path] = (),
    toolchain: str,
    version: str | None = None,
) -> list[str]:
    """Fill the empty folder `dist` for the targets in `verdicts`, and return notes on what was left out."""
    versions = _versions(version, toolchain)
    libraries = [shippable(lib / target, target, verdicts[target]) for target in sorted(verdicts)]
    notes = []
    try:
        for library in libraries:
            notes += _package_target(library, verdicts[library.target], versions, dist)
        if fat:
            files = {f"lib/subtile-fat/{path.name}": path for path in fat}
            payload = Payload("subtile-fat", versions["package"], "GEMM kernels for several AMD GPUs", files)
            write_tarball(_with_manifest(payload, "fat", verdicts, versions, dist), dist)
        notes += _export_profiles(libraries, dist)
    except OSError as error:
        raise SubtileError(f"cannot write the packages in {dist}: {error}") from error
    return notes


def _versions(version: str | None, toolchain: str) -> dict[str, str]:
    version = __version__ if version is None else version
    if len(version) > _LONGEST_VERSION or not _VERSION.fullmatch(version):
        raise SubtileError(
            f"{version!r} is not a package version: it starts with a digit and has at most "
            f"{_LONGEST_VERSION} letters, digits, `+`, `~` and single dots between them, as in 1.2.0~rc1"
        )
    return {
        "package": version,
        "subtile": __version__,
        "toolchain": toolchain,
        "index_format": str(FORMAT_VERSION),
    }


def _package_target(
    library: Index, verdicts: Sequence[Verdict], versions: dict[str, str], dist: Path
) -> list[str]:
    target, folder = library.target, library.path.parent
    files = {f"lib/subtile/{target}/{name}": folder / name for name in (INDEX_FILE, *library.code_objects)}
    payload = Payload(f"subtile-{target}", versions["package"], f"GEMM kernels for AMD {target} GPUs", files)
    payload = _with_manifest(payload, target, {target: verdicts}, versions, dist)
    write_tarball(payload, dist)
    notes = []
    for native in NATIVE_FORMATS:
        if shutil.which(native.tool):
            native.write(payload, dist)
        else:
            notes.append(f"skipped the {native.suffix} for {target}: {native.tool} is not installed")
    return notes


def _with_manifest(
    payload: Payload,
    label: str,
    verdicts: Mapping[str, Sequence[Verdict]],
    versions: dict[str, str],
    dist: Path,
) -> Payload:
    """The payload with its manifest, of which a copy stays beside the packages."""
    manifest = {
        "package": payload.name,
        "versions": versions,
        "files": {
            name: {"sha256": _sha256(path), "bytes": path.stat().st_size}
            for name, path in payload.files.items()
        },
        "verification": {
            target: {
                verdict.kernel: {"passed": verdict.passed, "problems": verdict.problems}
                for verdict in results
            }
            for target, results in verdicts.items()
        },
    }
    path = dist / f"{payload.name}-{payload.version}.manifest.json"
    path.write_text(json.dumps(manifest, indent=2, sort_keys=True) + "\n")
    return payload._replace(files=payload.files | {f"share/subtile/{label}/manifest.json": path})


def _export_profiles(libraries: Sequence[Index], dist: Path) -> list[str]:
    notes = []
    for profile in PROFILES:
        folder = f"hipblaslt/{profile.name}"
        reasons = Counter(item["reason"] for item in export(libraries, profile, dist / folder))
        if reasons:
            lines = "".join(f"\n  {count}: {reason}" for reason, count in reasons.most_common())
            notes.append(f"{reasons.total()} not exported, listed in {folder}/{NOT_EXPORTED_FILE}{lines}")
    if any(map(_has_fixed_epilogue, (entry.info.solution for library in libraries for entry in library))):
        notes.append(_CACHE_WARNING)
    return notes


def _has_fixed_epilogue(solution: Solution) -> bool:
    exported = any(profile.obstacle(solution) is None for profile in PROFILES)
    return exported and (solution.bias, solution.activation) != ("none", "none")


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
