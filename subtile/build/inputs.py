"""Reading a project. Each file is read once, so an edit during a build cannot part a key from its result."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from subtile.base.errors import SubtileError
from subtile.build.storage import digest
from subtile.codegen import builtin_templates

_SPEC_SUFFIXES = (".yaml", ".yml")
_MOST_READ = 64 << 20  # far past what the spec reader accepts, yet quick


class SpecFile(NamedTuple):
    library: str
    path: str  # within the project
    data: bytes


class Snapshot(NamedTuple):
    """All the text that the generator may use, by relative name. Workers get this, not our disk."""

    templates: dict[str, str]
    fragments: dict[str, str]


def read_specs(project: Path) -> list[SpecFile]:
    folder = project / "specs"
    if not folder.is_dir():
        raise SubtileError(f"{project.absolute()} has no specs/ folder; `subtile init DIR` starts a project")
    specs: dict[str, SpecFile] = {}
    for path in sorted(folder.iterdir(), key=lambda path: (path.stem, path.name)):
        if path.suffix.lower() not in _SPEC_SUFFIXES or path.name.startswith(".") or path.is_dir():
            continue
        if not path.name.isprintable():
            raise SubtileError(f"rename {path.name!a} in specs/: a library's name must be printable")
        if twin := specs.get(path.stem.casefold()):
            raise SubtileError(f"{twin.path} and specs/{path.name} name the same library: rename one")
        with path.open("rb") as file:
            data = file.read(min(path.stat().st_size + 1, _MOST_READ))
        specs[path.stem.casefold()] = SpecFile(path.stem, f"specs/{path.name}", data)
    return list(specs.values())


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise SubtileError(f"{path} is not UTF-8 text: {error.reason} at byte {error.start}") from None


class Templates:
    """Our templates with the project's laid over them, and which of them use which."""

    def __init__(self, project: Path, references: dict[str, list[str | None]]) -> None:
        ours = _read_folder(builtin_templates())
        self.texts = ours | _read_folder(project / "templates")
        self.digests = {name: digest(text) for name, text in self.texts.items()}
        self._added = sorted(self.texts.keys() - ours.keys())
        self._changed = {name for name, text in self.texts.items() if text != ours.get(name)}
        # Kept between builds by digest, since finding them means importing Jinja.
        self.references = {key: references[key] for key in self.digests.values() if key in references}

    def closure(self, names: Iterable[str]) -> list[str]:
        """These templates and all that they include, import or extend."""
        found: set[str] = set()
        waiting = list(names)
        while waiting:
            name = waiting.pop()
            if name not in found:
                found.add(name)
                waiting += self._used_by(name) if name in self.texts else ()
        return sorted(found)

    def strays(self) -> list[str]:
        """Templates of the project's that replace none of ours and that nothing uses: probably misnamed."""
        added = [name for name in self._added if name.endswith(".j2")]
        used = self.closure(self.texts.keys() - self._added) if added else []
        return [name for name in added if name not in used]

    def _used_by(self, name: str) -> list[str]:
        key = self.digests[name]
        if key not in self.references:
            self.references[key] = _find_references(self.texts[name])
        used = [reference for reference in self.references[key] if reference]
        # Our own computed names are among `template_names`. A project's may be any file that it added.
        return used + self._added if None in self.references[key] and name in self._changed else used


def _read_folder(folder: Path) -> dict[str, str]:
    names = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}
    return {
        name: read_text(names[name])
        for name in sorted(names)
        if not name.endswith("~") and not any(part.startswith(".") for part in name.split("/"))
    }


def _find_references(text: str) -> list[str | None]:
    """The templates that this one names, with None for a name that it computes."""
    from jinja2 import Environment, TemplateSyntaxError, meta

    try:
        tree = Environment().parse(text)
    except (TemplateSyntaxError, RecursionError):
        return [None]  # the generator will say what is wrong
    return list(meta.find_referenced_templates(tree))
