"""One set of files as a tarball, a .deb and an .rpm, with bytes that depend on nothing else."""

import gzip
import os
import platform
import re
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from subtile.base.errors import SubtileError
from subtile.base.rounding import ceil_div
from subtile.release.scriptlets import deb_scripts, rpm_scripts
from subtile.release.settings import Settings

_TIMESTAMP = 1_000_000_000  # any fixed time but zero, which some tools take for "unset"
_FILE_MODE, _EXECUTABLE_MODE = 0o644, 0o755
_DEBIAN_MACHINES = {"noarch": "all", "x86_64": "amd64", "aarch64": "arm64"}
_DEB_DEPENDS = {"Depends": "libc6 (>= 2.28), zlib1g"}  # of host code
_RPM_REQUIRES = "Requires: libc.so.6(GLIBC_2.28)(64bit), libz.so.1()(64bit)\n"


class Payload(NamedTuple):
    settings: Settings
    label: str  # what follows the project's name in the package's
    summary: str
    files: dict[str, Path]  # by path under the prefix
    target: str | None = None  # the folder of `lib/subtile` that ROCm gets a link to
    has_host_code: bool = False

    @property
    def name(self) -> str:
        return f"{self.settings.name}-{self.label}"

    @property
    def version(self) -> str:
        return self.settings.version

    @property
    def rpm_machine(self) -> str:
        return platform.machine() if self.has_host_code else "noarch"

    @property
    def deb_machine(self) -> str:
        return _DEBIAN_MACHINES.get(self.rpm_machine, self.rpm_machine)


class Format(NamedTuple):
    suffix: str
    tool: str
    write: Callable[[Payload, Path], None]


def write_tarball(payload: Payload, folder: Path) -> None:
    """Archive files only, so that unpacking over an installed ROCm leaves its folders as they are."""
    with (
        (folder / f"{payload.name}-{payload.version}.tar.gz").open("wb") as output,
        gzip.GzipFile("", "wb", 6, output, _TIMESTAMP) as compressed,
        tarfile.open(fileobj=compressed, mode="w", format=tarfile.PAX_FORMAT) as archive,
    ):
        for name, source in sorted(payload.files.items()):
            member = tarfile.TarInfo(name)
            member.size, member.mtime, member.mode = source.stat().st_size, _TIMESTAMP, _FILE_MODE
            with source.open("rb") as content:
                archive.addfile(member, content)


def _write_deb(payload: Payload, folder: Path) -> None:
    kibibytes = sum(ceil_div(source.stat().st_size, 1024) for source in payload.files.values())
    control = {
        "Package": payload.name,
        "Version": payload.version,
        "Architecture": payload.deb_machine,
        "Maintainer": payload.settings.maintainer,
        "Installed-Size": kibibytes,
        **(_DEB_DEPENDS if payload.has_host_code else {}),
        "Section": "libs",
        "Priority": "optional",
        "Description": payload.summary,
    }
    text = "".join(f"{key}: {value}\n" for key, value in control.items())
    scripts = deb_scripts(payload.name, payload.settings.prefix, payload.target)
    texts = {f"DEBIAN/{name}": content for name, content in (scripts | {"control": text}).items()}
    with _workshop(payload, texts) as work:
        for name in scripts:
            (work / "root/DEBIAN" / name).chmod(_EXECUTABLE_MODE)
        _run(["dpkg-deb", "--root-owner-group", "-Zgzip", "-z6", "--build", "root", "built.deb"], work)
        name = f"{payload.name}_{payload.version}_{payload.deb_machine}.deb"
        shutil.copyfile(work / "built.deb", folder / name)


_RPM_SPEC = """\
Name: {payload.name}
Version: {payload.version}
Release: 1
Summary: {payload.summary}
License: {payload.settings.licence}
Packager: {payload.settings.maintainer}
BuildArch: {payload.rpm_machine}
Prefix: {payload.settings.prefix}
AutoReqProv: no
{requires}
%description
{payload.summary}

%install
cp -a "$PAYLOAD"/. "$RPM_BUILD_ROOT"

{scripts}
%files
%defattr(644, root, root, 755)
{files}
"""

_RPM_MACROS = (
    "_buildhost subtile",
    "use_source_date_epoch_as_buildtime 1",
    "clamp_mtime_to_source_date_epoch 1",
    "source_date_epoch_from_changelog 0",
    "_binary_payload w6.gzdio",
    # Code objects are ELF files, but not the host's: rpm must neither strip nor classify them.
    "__os_install_post %{nil}",
    "_binaries_in_noarch_packages_terminate_build 0",
    "_build_id_links none",
    "_rpmfilename built.rpm",
    *(f"{macro} %{{getenv:HOME}}" for macro in ("_topdir", "_tmppath", "_rpmdir")),
)


def _write_rpm(payload: Payload, folder: Path) -> None:
    # rpmbuild hands its paths to a shell unquoted; /var/tmp is its own default.
    parent = None if re.fullmatch(r"[\w/.+-]+", tempfile.gettempdir()) else "/var/tmp"
    with _workshop(payload, {}, parent) as work:
        scripts = rpm_scripts(payload.settings.prefix, payload.target)
        files, requires = "\n".join(_rpm_files(payload)), _RPM_REQUIRES * payload.has_host_code
        spec = _RPM_SPEC.format(payload=payload, requires=requires, scripts=scripts, files=files)
        (work / "package.spec").write_text(spec, encoding="utf-8")
        _run(["rpmbuild", "-bb", *(f"--define={macro}" for macro in _RPM_MACROS), "package.spec"], work)
        name = f"{payload.name}-{payload.version}-1.{payload.rpm_machine}.rpm"
        shutil.copyfile(work / "built.rpm", folder / name)


def _rpm_files(payload: Payload) -> list[str]:
    """List what an .rpm owns. A prefix such as /usr, and the folders directly in it, are the system's."""
    prefix = Path(payload.settings.prefix)
    shared_levels = 0 if prefix.name == payload.settings.name else 2
    folders = {prefix / each for name in payload.files for each in Path(name).parents[::-1][shared_levels:]}
    files = sorted(f"{prefix}/{name}" for name in payload.files)
    return [f"%dir {folder}" for folder in sorted(folders)] + files


NATIVE_FORMATS = (Format(".deb", "dpkg-deb", _write_deb), Format(".rpm", "rpmbuild", _write_rpm))


@contextmanager
def _workshop(payload: Payload, texts: dict[str, str], parent: str | None = None) -> Iterator[Path]:
    """Make a scratch folder whose `root` holds the payload and `texts`, with fixed modes and times."""
    with tempfile.TemporaryDirectory(prefix="subtile-", dir=parent) as scratch:
        root = Path(scratch, "root")
        for name, source in payload.files.items():
            path = root / payload.settings.prefix.lstrip("/") / name
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, path)
        for name, text in texts.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text, encoding="utf-8")
        for path in (root, *root.rglob("*")):
            path.chmod(_EXECUTABLE_MODE if path.is_dir() else _FILE_MODE)
            os.utime(path, (_TIMESTAMP, _TIMESTAMP))
        yield root.parent


def _run(command: list[str], work: Path) -> None:
    # Only PATH is inherited: the user's ~/.rpmmacros and DPKG_DEB_* settings would change the bytes.
    environment = {
        "PATH": os.environ.get("PATH", os.defpath),
        "HOME": str(work),
        "TMPDIR": str(work),
        "PAYLOAD": str(work / "root"),
        "SOURCE_DATE_EPOCH": str(_TIMESTAMP),
        "LC_ALL": "C.UTF-8",
    }
    result = subprocess.run(
        command, cwd=work, env=environment, umask=0o022, capture_output=True, text=True, errors="replace"
    )
    if result.returncode:
        raise SubtileError(f"{command[0]} failed with status {result.returncode}:\n{result.stderr.strip()}")
