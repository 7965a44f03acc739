"""A package as an .rpm."""

import re
import shutil
import tempfile
import textwrap
from pathlib import Path

from subtile.release.payload import Format, Payload, installed, run, workshop
from subtile.release.scriptlets import rpm_scripts

_SPEC = """\
Name: {payload.name}
Version: {payload.version}
Release: 1
Summary: {payload.summary}
License: {payload.settings.licence}
Packager: {payload.settings.maintainer}
BuildArch: {machine}
Prefix: {payload.settings.prefix}
AutoReqProv: no
{relations}
%description
{description}

%install
cp -a "$PAYLOAD"/. "$RPM_BUILD_ROOT"

{scripts}
%files
%defattr(644, root, root, 755)
{files}
"""

_MACROS = (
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
_SYSTEMS_OWN = ("pkgconfig", "cmake")  # folders in the library folder


def _write(payload: Payload, folder: Path) -> None:
    machine = payload.machine or "noarch"
    spec = _SPEC.format(
        payload=payload,
        machine=machine,
        relations=_relations(payload),
        description=textwrap.fill(payload.description, 78),
        scripts=rpm_scripts(payload),
        files="\n".join(_owned(payload)),
    )
    # rpmbuild hands its paths to a shell unquoted; /var/tmp is its own default.
    parent = None if re.fullmatch(r"[\w/.+-]+", tempfile.gettempdir()) else "/var/tmp"
    with workshop(installed(payload), parent) as work:
        (work / "package.spec").write_text(spec, encoding="utf-8")
        run(["rpmbuild", "-bb", *(f"--define={macro}" for macro in _MACROS), "package.spec"], work)
        shutil.copyfile(work / "built.rpm", folder / f"{payload.stem()}-1.{machine}.rpm")


def _relations(payload: Payload) -> str:
    if payload.library:
        soname = Path(payload.library).name
        return (
            f"Requires: libc.so.6(GLIBC_{payload.oldest_glibc})(64bit), libz.so.1()(64bit)\n"
            f"Provides: {soname}()(64bit), {soname}(SUBTILE_{soname.rpartition('.')[2]})(64bit)\n"
        )
    if payload.develops:
        return f"Requires: {payload.settings.full_name}-{payload.develops} = {payload.version}-1\n"
    return ""


def _owned(payload: Payload) -> list[str]:
    """List what an .rpm owns. A prefix such as /usr, and its standard folders, are the system's."""
    prefix = Path(payload.settings.prefix)
    folders = {each for name in payload.files for each in Path(name).parents}
    if prefix.name != payload.settings.full_name:
        folders = {each for each in folders if len(each.parts) > 1 and each.name not in _SYSTEMS_OWN}
    files = [f"{'%license ' * ('/licenses/' in name)}{prefix}/{name}" for name in sorted(payload.files)]
    return [f"%dir {prefix / folder}" for folder in sorted(folders)] + files


RPM = Format(".rpm", "rpmbuild", _write, "lib64", "devel")
