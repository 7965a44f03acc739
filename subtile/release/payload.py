"""What one package holds, whatever its format."""

import os
import platform
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from subtile.base.errors import SubtileError
from subtile.release.settings import Settings

TIMESTAMP = 1_000_000_000  # any fixed time but zero, which some tools take for "unset"
FILE_MODE, EXECUTABLE_MODE = 0o644, 0o755

Source = Path | bytes | str  # a file to copy, its content, or where a symbolic link points


class Payload(NamedTuple):
    settings: Settings
    label: str  # what follows the project's name in the package's
    summary: str
    description: str
    files: Mapping[str, Source]  # by path under the prefix
    target: str | None = None  # the folder of `lib/subtile` that ROCm gets a link to
    is_for_this_cpu: bool = False
    library: str | None = None  # the shared library among `files`
    develops: str | None = None  # the label of the package whose headers these are

    @property
    def name(self) -> str:
        return f"{self.settings.full_name}-{self.label}"

    @property
    def version(self) -> str:
        return self.settings.version

    @property
    def machine(self) -> str | None:
        return platform.machine() if self.is_for_this_cpu else None

    @property
    def oldest_glibc(self) -> str:
        """The latest of the symbol versions that the shared library asks for."""
        library = read(self.files[str(self.library)])
        return f"2.{max(map(int, re.findall(rb'GLIBC_2[.]([0-9]+)', library)))}"

    def stem(self, separator: str = "-") -> str:
        """Start a file's name. An unnamed project's digest goes last, so that all such files sort alike."""
        name, version, digest = self.settings.name, self.version, self.settings.digest
        return f"{name}-{self.label}{separator}{version}{'+' * bool(digest)}{digest}"


class Format(NamedTuple):
    """A distribution's kind of package."""

    suffix: str
    tool: str
    write: Callable[[Payload, Path], None]
    system_libdir: str  # where its libraries go under /usr
    development: str  # the label of a package of headers


def read(source: Source) -> bytes:
    if isinstance(source, Path):
        return source.read_bytes()
    return source.encode() if isinstance(source, str) else source


def installed(payload: Payload) -> dict[str, Source]:
    """List the files by their paths under the root."""
    return {f"{payload.settings.prefix[1:]}/{name}": source for name, source in payload.files.items()}


@contextmanager
def workshop(files: Mapping[str, Source], parent: str | None = None) -> Iterator[Path]:
    """Make a scratch folder whose `root` holds the files, with fixed modes and times."""
    with tempfile.TemporaryDirectory(prefix="subtile-", dir=parent) as scratch:
        root = Path(scratch, "root")
        for name, source in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(source, str):
                (root / name).symlink_to(source)
            else:
                (root / name).write_bytes(read(source))
        for path in (root, *root.rglob("*")):
            if not path.is_symlink():
                path.chmod(EXECUTABLE_MODE if path.is_dir() else FILE_MODE)
            os.utime(path, (TIMESTAMP, TIMESTAMP), follow_symlinks=False)
        yield root.parent


def run(command: list[str], work: Path) -> None:
    # Only PATH is inherited: the user's ~/.rpmmacros and DPKG_DEB_* settings would change the bytes.
    environment = {
        "PATH": os.environ.get("PATH", os.defpath),
        "HOME": str(work),
        "TMPDIR": str(work),
        "PAYLOAD": str(work / "root"),
        "SOURCE_DATE_EPOCH": str(TIMESTAMP),
        "LC_ALL": "C.UTF-8",
    }
    result = subprocess.run(
        command, cwd=work, env=environment, umask=0o022, capture_output=True, text=True, errors="replace"
    )
    if result.returncode:
        raise SubtileError(f"{command[0]} failed with status {result.returncode}:\n{result.stderr.strip()}")
