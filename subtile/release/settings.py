"""What a project may choose about its packages. Each value ends up in a control file or a shell script."""

import os
import re
import tomllib
from pathlib import Path
from typing import NamedTuple

from subtile.base.errors import SubtileError
from subtile.base.user_files import read_text_at_most
from subtile.base.version import __version__

ROCM = "/opt/rocm"
_LICENCE_FILES = re.compile(r"(LICEN[CS]E|COPYING|NOTICE)([.-][A-Z0-9.-]+)?", re.IGNORECASE | re.ASCII)

# setting: (what both dpkg and rpm accept, the most characters, the rule in words)
_RULES = {
    "name": (
        r"[a-z0-9][a-z0-9+.-]+",
        64,
        "it has lower-case letters, digits, `+`, `.` and `-`, and starts with a letter or digit",
    ),
    "version": (
        r"[0-9][A-Za-z0-9+~]*(\.[A-Za-z0-9+~]+)*",
        64,
        "it starts with a digit and has letters, digits, `+`, `~` and single dots, as in 1.2.0~rc1",
    ),
    "prefix": (
        r"(/[A-Za-z0-9_][A-Za-z0-9_+.-]*)+",
        200,
        "it is an absolute path of letters, digits, `_`, `+`, `.` and `-`, as in /opt/kernels",
    ),
    "libdir": (
        r"(lib[A-Za-z0-9_]*(/[A-Za-z0-9_][A-Za-z0-9_+-]*)*)?",
        100,
        "it is a folder under the prefix that starts with lib, as in lib64",
    ),
    "maintainer": (r"[^\s%][^%\n]*", 200, "it is one line with no `%`, as in Name <address>"),
    "licence": (
        r"[A-Za-z0-9(][A-Za-z0-9()+.: -]*",
        200,
        "it is an SPDX expression, as in MIT AND Apache-2.0",
    ),
}


class Settings(NamedTuple):
    name: str
    version: str
    prefix: str
    maintainer: str
    licence: str
    libdir: str  # of the C runtime. Empty means the one that each kind of package has
    digest: str  # of the kernels of a project that has no name, so that its packages replace no other's

    @property
    def full_name(self) -> str:
        return f"{self.name}-{self.digest}" if self.digest else self.name


KEYS = tuple(_RULES)


def settings(digest: str = "", **given: str | None) -> Settings:
    """Fill in the defaults, or raise an error that names the value that cannot be used."""
    stated = {key: value for key, value in given.items() if value is not None}
    name, digest = stated.get("name", "subtile"), "" if "name" in stated else digest
    chosen = Settings(name, __version__, "", f"{name} <{name}@example.org>", "MIT", "", digest)
    chosen = chosen._replace(prefix=f"/opt/{chosen.full_name}")._replace(**stated)
    chosen = chosen._replace(prefix=chosen.prefix.removesuffix("/"))
    for setting, (pattern, longest, rule) in _RULES.items():
        value = getattr(chosen, setting)
        if len(value) > longest or not value.isprintable() or not re.fullmatch(pattern, value):
            raise SubtileError(f"{value!r} is not a package {setting}: {rule}, within {longest} characters")
    if chosen.prefix == ROCM:
        raise SubtileError(
            f"{ROCM} cannot be the package prefix: it and its folders are links that ROCm's packages make. "
            f"Under any other prefix, the package links itself into {ROCM}/lib/subtile"
        )
    return chosen


def read_settings(project: Path) -> dict[str, str]:
    """Read the project's `package.toml`, if it has one."""
    if not os.path.lexists(path := project / "package.toml"):
        return {}
    try:
        found = tomllib.loads(read_text_at_most(path, 1))
    except (ValueError, RecursionError) as error:
        raise SubtileError(f"{path}: {error}") from None
    chosen = {key.lower().replace("license", "licence"): value for key, value in found.items()}
    for key, value in chosen.items():
        if key not in KEYS:
            raise SubtileError(f"{path}: unknown key {key!r}; the keys are {', '.join(KEYS)}")
        if not isinstance(value, str):
            raise SubtileError(f"{path}: write the value of {key} in quotes")
    return chosen


def licence_files(project: Path | None) -> dict[str, Path]:
    """Find the project's licences and ours, which covers the templates, by name in the package."""
    package = Path(__file__).resolve().parent.parent
    ours = package / "LICENSE" if (package / "LICENSE").is_file() else package.parent / "LICENSE"
    found = sorted(project.iterdir()) if project else []
    theirs = [path for path in found if _LICENCE_FILES.fullmatch(path.name) and path.is_file()]
    others = {path.name: path for path in theirs if path.read_bytes() != ours.read_bytes()}
    return {"subtile/LICENSE": ours} | others
