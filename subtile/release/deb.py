"""A package as a .deb that follows Debian's policy."""

import gzip
import hashlib
import platform
import shutil
import textwrap
from email.utils import formatdate
from pathlib import Path

from subtile.base.rounding import ceil_div
from subtile.release.payload import (
    EXECUTABLE_MODE,
    TIMESTAMP,
    Format,
    Payload,
    Source,
    installed,
    read,
    run,
    workshop,
)
from subtile.release.scriptlets import WATCHED, deb_scripts

_MACHINES = {None: "all", "x86_64": "amd64", "aarch64": "arm64", "ppc64le": "ppc64el"}
_TRIPLETS = {"ppc64le": "powerpc64le"}

# lintian takes a code object for a program of this machine's, since both are ELF files.
_CODE_OBJECT_TAGS = (
    "arch-independent-package-contains-binary-or-object",
    "unstripped-binary-or-object",
    "shared-library-lacks-prerequisites",
)


def _write(payload: Payload, folder: Path) -> None:
    files = installed(payload) | _documents(payload)
    machine = _MACHINES.get(payload.machine, payload.machine)
    scripts = deb_scripts(payload)
    texts = scripts | _control_files(payload, files, str(machine))
    with workshop(files | {f"DEBIAN/{name}": text.encode() for name, text in texts.items() if text}) as work:
        for name in scripts:
            (work / "root/DEBIAN" / name).chmod(EXECUTABLE_MODE)
        run(["dpkg-deb", "--root-owner-group", "-Zgzip", "-z6", "--build", "root", "built.deb"], work)
        shutil.copyfile(work / "built.deb", folder / f"{payload.stem('_')}_{machine}.deb")


def _control_files(payload: Payload, files: dict[str, Source], machine: str) -> dict[str, str]:
    contents = {name: read(source) for name, source in sorted(files.items()) if not isinstance(source, str)}
    control = {
        "Package": payload.name,
        "Version": payload.version,
        "Architecture": machine,
        "Maintainer": payload.settings.maintainer,
        "Installed-Size": sum(ceil_div(len(content), 1024) for content in contents.values()),
        **_relations(payload),
        "Section": "libdevel" if payload.develops else "libs",
        "Priority": "optional",
        "Description": "\n ".join([payload.summary, *textwrap.wrap(payload.description, 78)]),
    }
    triggers = [f"interest-noawait {folder}\n" for folder in WATCHED if payload.target]
    shlibs = ""
    if payload.library and payload.settings.prefix == "/usr":  # where the loader looks
        triggers.append("activate-noawait ldconfig\n")
        soname = Path(payload.library).name
        shlibs = f"{soname.replace('.so.', ' ')} {payload.name} (>= {payload.version})\n"
    sums = (f"{hashlib.md5(x, usedforsecurity=False).hexdigest()}  {name}\n" for name, x in contents.items())
    return {
        "control": "".join(f"{key}: {value}\n" for key, value in control.items()),
        "md5sums": "".join(sums),
        "triggers": "".join(triggers),
        "shlibs": shlibs,
    }


def _relations(payload: Payload) -> dict[str, str]:
    if payload.library:
        return {"Depends": f"libc6 (>= {payload.oldest_glibc}), zlib1g"}
    if payload.develops:  # whose releases before 0.2 had the headers too
        runtime = f"{payload.settings.full_name}-{payload.develops}"
        earlier = f"{runtime} (<< {payload.version})"
        return {"Depends": f"{runtime} (= {payload.version})", "Breaks": earlier, "Replaces": earlier}
    return {}


def _documents(payload: Payload) -> dict[str, Source]:
    """Write the files that every package has in /usr/share, whatever its prefix."""
    name, settings = payload.name, payload.settings
    licences = (read(source) for path, source in payload.files.items() if "/licenses/" in path)
    changelog = (
        f"{name} ({payload.version}) unstable; urgency=medium\n\n  * Version {payload.version}.\n\n"
        f" -- {settings.maintainer}  {formatdate(TIMESTAMP).replace('-0000', '+0000')}\n"
    )
    files: dict[str, Source] = {
        f"usr/share/doc/{name}/copyright": b"\n".join([f"License: {settings.licence}\n".encode(), *licences]),
        f"usr/share/doc/{name}/changelog.gz": gzip.compress(changelog.encode(), 9, mtime=0),
    }
    if not payload.is_for_this_cpu:
        rows = "".join(f"{name}: {tag} [*co]\n" for tag in _CODE_OBJECT_TAGS)
        files[f"usr/share/lintian/overrides/{name}"] = f"# These are code objects for a GPU.\n{rows}".encode()
    return files


_MULTIARCH = f"{_TRIPLETS.get(platform.machine(), platform.machine())}-linux-gnu"
DEB = Format(".deb", "dpkg-deb", _write, f"lib/{_MULTIARCH}", "dev")
