"""A package as a tarball or a wheel, with bytes that depend on nothing else."""

import base64
import gzip
import hashlib
import io
import re
import tarfile
import time
import zipfile
from pathlib import Path

from subtile.index.installed import INSTALLED_FOLDER
from subtile.release.payload import FILE_MODE, TIMESTAMP, Payload, read

# Those of PEP 440's versions that dpkg and rpm can spell too.
_WHEEL_VERSION = re.compile(r"\d+(\.\d+)*((a|b|rc)\d+)?(\.post\d+)?(\.dev\d+)?(\+[a-z\d]+(\.[a-z\d]+)*)?")


def write_tarball(payload: Payload, folder: Path) -> None:
    """Archive no folders, so that unpacking over an installed ROCm leaves its own as they are."""
    with (
        (folder / f"{payload.stem()}.tar.gz").open("wb") as output,
        gzip.GzipFile("", "wb", 6, output, TIMESTAMP) as compressed,
        tarfile.open(fileobj=compressed, mode="w", format=tarfile.PAX_FORMAT) as archive,
    ):
        for name, source in sorted(payload.files.items()):
            member = tarfile.TarInfo(name)
            member.mtime, member.mode = TIMESTAMP, FILE_MODE
            if isinstance(source, str):
                member.type, member.linkname = tarfile.SYMTYPE, source
                archive.addfile(member)
            else:
                member.size = len(content := read(source))
                archive.addfile(member, io.BytesIO(content))


def write_wheel(payload: Payload, folder: Path) -> str | None:
    """Write one target's kernels where `Library.open` looks by itself, or say why that cannot be done."""
    version = payload.version.replace("~", "")
    if not _WHEEL_VERSION.fullmatch(version):
        return f"pip would refuse the version {version}"
    name = re.sub(r"[^a-z0-9]+", "_", payload.name)
    kernels, information = f"{INSTALLED_FOLDER}/{payload.target}/{name}", f"{name}-{version}.dist-info"
    places = {f"lib/subtile/{payload.target}": kernels, f"share/subtile/{payload.label}": information}
    files = {
        new + path.removeprefix(old): read(source)
        for old, new in places.items()
        for path, source in sorted(payload.files.items())
        if path.startswith(old)
    }
    files[f"{information}/METADATA"] = (
        f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\nSummary: {payload.summary}\n"
        f"License: {payload.settings.licence}\n\n{payload.description}\n"
    ).encode()
    files[f"{information}/WHEEL"] = (
        b"Wheel-Version: 1.0\nGenerator: subtile\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    )
    rows = [f"{path},sha256={_record_digest(data)},{len(data)}\n" for path, data in files.items()]
    files[f"{information}/RECORD"] = "".join([*rows, f"{information}/RECORD,,\n"]).encode()
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as archive:
        for path, data in files.items():
            member = zipfile.ZipInfo(path, time.gmtime(TIMESTAMP)[:6])
            member.external_attr = (0o100000 | FILE_MODE) << 16
            archive.writestr(member, data, zipfile.ZIP_DEFLATED)
    return None


def _record_digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
