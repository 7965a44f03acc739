"""The shell that a .deb or an .rpm runs as it is installed and removed.

In current ROCm, /opt/rocm/lib is a link that ROCm's own scripts make. A package that lists it as a folder
blocks that link if it is installed first, and dpkg deletes the link when the package goes. So our packages
own nothing there, and their scripts add one link for each target, only where ROCm already is.
"""

import platform
from pathlib import PurePosixPath

from subtile.release.payload import Payload
from subtile.release.settings import ROCM
from subtile.release.tensile.refresh import SCRIPT

SYSTEM_MERGES = "/var/lib/subtile/merged"
# Where AMD's packages and the distributions' put the stock kernels.
_LIBRARY_FOLDERS = ("/usr/lib", "/usr/lib64", f"/usr/lib/{platform.machine()}-linux-gnu")
WATCHED = ("/opt", *(f"{folder}/{name}" for folder in _LIBRARY_FOLDERS for name in ("hipblaslt", "rocblas")))

# $root is empty but for `dpkg --root`, which may run scripts without entering that root.
_LINKS = """\
rocm_links() {{
  links=$(readlink -e "$1") && [ -d "$links" ] || return 1
  case $links in "$root"/*) links=$links/subtile ;; *) return 1 ;; esac
}}
is_ours() {{ [ -L "$links/{target}" ] && [ "$(readlink -m "$links/{target}")" = "$kernels" ]; }}
kernels=$(readlink -m "$root{prefix}/lib/subtile/{target}")
add_link() {{
  rocm_links "$root{rocm}/lib" || return 0
  [ "$(readlink -m "$links/{target}")" = "$kernels" ] && return 0
  [ -e "$links/{target}" ] || [ -L "$links/{target}" ] ||
    {{ mkdir -p "$links" && ln -sr "$kernels" "$links/{target}" && return 0; }}
  echo "{rocm}/lib/subtile/{target} is taken or read-only; these kernels are in {prefix}/lib/subtile" >&2
}}
remove_link() {{
  # The link may be in a release of ROCm that is no longer the current one.
  for lib in "$root{rocm}"*/lib "$root{rocm}"/*/lib; do
    if rocm_links "$lib" && is_ours; then
      rm -f "$links/{target}" && rmdir "$links" 2>/dev/null
    fi
  done
  return 0
}}
"""

# dpkg deletes a link that stands where a departing package lists a folder, such as /opt. Packages that
# earlier releases made list ROCm's folders, and depart when they are upgraded.
_KEEP_FOLDER_LINKS = """\
keep_folder_links() {{
  for folder in {folders}; do
    [ -L "$root$folder" ] && cp -PT "$root$folder" "$root$folder.kept-by-{name}"
  done
  return 0
}}
restore_folder_links() {{
  for folder in {folders}; do
    kept=$root$folder.kept-by-{name}
    [ -L "$kept" ] || continue
    if [ -L "$root$folder" ] || [ -e "$root$folder" ]; then
      rm -f "$kept"
    else
      mv -T "$kept" "$root$folder"
    fi
  done
  return 0
}}
"""


# Each folder that `subtile merge` wrote has a script, which merges again if that is needed.
_REFRESH = f"""\
for script in "$root"{SYSTEM_MERGES}/*/{SCRIPT}; do
  [ -z "$root" ] && [ -f "$script" ] && sh "$script"
done
"""


def deb_scripts(payload: Payload) -> dict[str, str]:
    """Write a .deb's scripts, by file name."""
    prefix = payload.settings.prefix
    if prefix == "/usr" and not payload.target:  # the system's own packages keep its folders
        return {}
    folders = [*reversed(PurePosixPath(prefix, "lib").parents[:-1]), f"{prefix}/lib", f"{prefix}/share"]
    folders += [f"{prefix}/include", ROCM, f"{ROCM}/lib", f"{ROCM}/share"]
    start = '#!/bin/sh\nroot=${DPKG_ROOT:+$(readlink -e "$DPKG_ROOT")}\nroot=${root%/}\n'
    start += _KEEP_FOLDER_LINKS.format(name=payload.name, folders=" ".join(map(str, folders)))
    add = remove = ""
    if payload.target:
        links = _LINKS.format(rocm=ROCM, prefix=prefix, target=payload.target)
        add, remove = f"{links}add_link\n{_REFRESH}", f"{links}remove_link\n"
    return {
        "preinst": f'{start}[ "$1" = upgrade ] && keep_folder_links\nexit 0\n',
        "postinst": f"{start}restore_folder_links\n{add}exit 0\n",
        "prerm": f'{start}{remove}[ "$1" = remove ] && keep_folder_links\nexit 0\n',
        "postrm": f'{start}[ "$1" = upgrade ] || restore_folder_links\nexit 0\n',
    }


def rpm_scripts(payload: Payload) -> str:
    """Write sections of a spec file. A package that `rpm --prefix` has moved is left out of ROCm."""
    if not payload.target:
        return ""
    prefix = payload.settings.prefix
    start = f'[ "${{RPM_INSTALL_PREFIX:-{prefix}}}" = {prefix} ] || exit 0\nroot=\n'
    start += _LINKS.format(rocm=ROCM, prefix=prefix, target=payload.target)
    # An upgrade removes the old package after installing the new one, so the link is made last of all.
    add = f"{start}add_link\n{_REFRESH}exit 0\n"
    return (
        f"%preun\n{start}remove_link\n\n%posttrans\n{add}\n%transfiletriggerin -- {' '.join(WATCHED)}\n{add}"
    )
