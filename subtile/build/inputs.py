"""Read a project. Each file is read once, so an edit during a build cannot part a key from its result."""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from subtile.base.errors import SubtileError
from subtile.base.user_code import UserFiles
from subtile.base.user_files import read_at_most, read_text_at_most
from subtile.build.storage import digest
from subtile.codegen.template_files import builtin_templates, overridden, resolve

_SPEC_SUFFIXES = ("yaml", "yml")
_KERNEL_SUFFIXES = (".s", ".asm", ".co", ".hsaco")
_OWN_ASSEMBLY = "name a whole kernel as an entry's `source`, or use a fragment or a template"
_TAG_FOLDERS = ("global_read/", "local_read/", "load/", "store/")
_SPEC_MEBIBYTES = 64  # far past what the spec reader accepts, yet quick
_TEXT_MEBIBYTES = 8
_REFERENCE = re.compile(r"{%[-+]?\s*(?:include|extends|import|from)\b")
_LITERAL_REFERENCE = re.compile(r"""{% (?:include|extends|import|from) "([\w./-]+)" (?:%}|as |import )""")
_HIDES_A_TAG = re.compile(r"(?s){#(?:(?!#}).)*{%|{%[-+]?\s*raw\b")
_MOST_TEMPLATES = 10_000


class SpecFile(NamedTuple):
    library: str
    path: str  # within the project
    data: bytes


class Snapshot(NamedTuple):
    """All the text that the generator may use, by relative name. Workers get this, not our disk."""

    templates: dict[str, str]
    fragments: UserFiles
    variants: dict[str, dict[str, str]] | None = None  # all the templates of each folder that an entry names


def read_specs(project: Path) -> list[SpecFile]:
    folder = project / "specs"
    if not folder.is_dir():
        raise SubtileError(f"{project.absolute()} has no specs/ folder; `subtile init DIR` starts a project")
    specs: dict[str, SpecFile] = {}
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name.rpartition(".")):
        name, (library, _, suffix) = entry.name, entry.name.rpartition(".")
        if not library or suffix.lower() not in _SPEC_SUFFIXES or name.startswith("."):
            continue
        if entry.is_symlink() or not entry.is_file():  # the listing alone settles the usual case
            if (folder / name).is_dir():
                continue
            _refuse_special(folder / name)
        if not name.isprintable():
            raise SubtileError(f"rename {name!a} in specs/: a library's name must be printable")
        if twin := specs.get(library.casefold()):
            raise SubtileError(f"{twin.path} and specs/{name} name the same library: rename one")
        data = read_at_most(folder / name, _SPEC_MEBIBYTES)
        specs[library.casefold()] = SpecFile(library, f"specs/{name}", data)
    return list(specs.values())


def stray_specs(project: Path) -> Iterator[str]:
    """Describe the files in `specs/` that look like inputs, and that no build reads."""
    for folder, below, names in os.walk(project / "specs"):
        below[:] = sorted(name for name in below if not name.startswith("."))
        place = os.path.relpath(folder, project)
        for name in sorted(name for name in names if not name.startswith(".")):
            if name.lower().endswith((".j2", *_KERNEL_SUFFIXES)):
                yield f"{place}/{name} is not built, since a spec is YAML: {_OWN_ASSEMBLY}"
            elif place != "specs" and name.lower().rpartition(".")[2] in _SPEC_SUFFIXES:
                yield f"{place}/{name} is not built: move it up into specs/, or out of there"


def check_fragments(project: Path, named: Iterable[tuple[str, dict[str, int]]]) -> list[str]:
    """List the fragment files that specs name, given each spec's path and the line for each of its files."""
    problems, names = [], set()
    for spec, lines in named:
        for name, line in lines.items():
            names.add(name)
            if not (project / name).is_file():
                problems.append(f"{spec}:{line}: fragments: the project has no file {name}")
            elif not (project / name).resolve().is_relative_to(project.resolve()):
                problems.append(f"{spec}:{line}: fragments: {name} is a link that leaves the project")
    if problems:
        raise SubtileError("\n".join(problems))
    return sorted(names)


class Templates:
    """Our templates with the project's laid over them, then any entry's, and which of them use which."""

    def __init__(self, project: Path, references: dict[str, list[str | None]], folder: str = "") -> None:
        ours, entrys = _read_folder(builtin_templates()), _read_folder(project / folder) if folder else {}
        self.texts = overridden(ours, theirs := _read_folder(project / "templates") | entrys)
        self._folder, self._of_entry = folder, entrys.keys()
        self.digests = {name: digest(text) for name, text in self.texts.items()}
        self._added = sorted(theirs.keys() - ours.keys())
        self._changed = {name for name, text in theirs.items() if text != ours.get(name)}
        # Kept between builds by digest, since finding them means importing Jinja.
        self.references = {key: references[key] for key in self.digests.values() if key in references}

    def are_ours(self, names: Iterable[str]) -> bool:
        return not self._changed or self._changed.isdisjoint(self.closure(names))

    def closure(self, names: Iterable[str]) -> list[str]:
        """List these templates and all that they include, import or extend."""
        found: set[str] = set()
        waiting = list(names)
        while waiting:
            name = waiting.pop()
            if name not in found:
                found.add(name)
                waiting += self._used_by(name) if name in self.texts else ()
        return sorted(found)

    def path_of(self, name: str) -> str:
        return f"{self._folder if name in self._of_entry else 'templates'}/{name}"

    def tags(self) -> list[str]:
        """List the templates that a spec could name as tags."""
        return [name for name in self._added if name.startswith(_TAG_FOLDERS)]

    def strays(self, opened: Iterable[str]) -> Iterator[tuple[str, str]]:
        """Find the project's templates that replace none of ours, and are not `opened` or included."""
        added = [name for name in self._added if name.lower().endswith((".j2", *_KERNEL_SUFFIXES))]
        added = [name for name in added if not self._folder or name in self._of_entry]
        used = self.closure({*self.texts.keys() - self._added, *opened}) if added else []
        ours = {_stem(name): name for name in self.texts.keys() - self._added}
        for name in (name for name in added if name not in used):
            meant, path = ours.get(_stem(name)), self.path_of(name)
            advice = f"to override ours, name it {path.removesuffix(name)}{meant}" if meant else _OWN_ASSEMBLY
            if not meant and name.startswith(_TAG_FOLDERS):
                advice = "a spec must name it as a tag, or have its shape"
            yield path, f"{path} overrides none of ours, and none includes it: {advice}"

    def _used_by(self, name: str) -> list[str]:
        key = self.digests[name]
        if key not in self.references:
            self.references[key] = _find_references(self.texts[name])
        used = [resolve(reference, name) for reference in self.references[key] if reference]
        # Our own computed names are among `templates_of`. A project's may be any file that it added.
        return used + self._added if None in self.references[key] and name in self._changed else used


def _stem(name: str) -> str:
    return name.partition(".")[0].lower()


def _read_folder(folder: Path) -> dict[str, str]:
    paths = list(islice(_files_in(folder, ()), _MOST_TEMPLATES + 1)) if os.path.lexists(folder) else []
    if len(paths) > _MOST_TEMPLATES:
        raise SubtileError(f"{folder} holds more than {_MOST_TEMPLATES:,} files")
    return {path.relative_to(folder).as_posix(): read_text_at_most(path, _TEXT_MEBIBYTES) for path in paths}


def _files_in(path: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    """Follow links, which `rglob` does not. A broken one is given as a file, so that reading it fails."""
    if not path.is_dir():
        _refuse_special(path)
        yield path
    elif path.resolve() in above:
        raise SubtileError(f"{path} is a link to a folder that holds it")
    else:
        for child in sorted(path.iterdir()):
            if not child.name.startswith(".") and not child.name.endswith("~"):  # editors' own files
                yield from _files_in(child, (*above, path.resolve()))


def _refuse_special(path: Path) -> None:
    """Opening a pipe would wait for ever."""
    if not path.is_file() and path.exists():
        raise SubtileError(f"{path} is not a regular file")


def _find_references(text: str) -> list[str | None]:
    """List the templates that this one names, with None for a name that it computes."""
    literal = _LITERAL_REFERENCE.findall(text)
    if len(literal) == len(_REFERENCE.findall(text)) and not _HIDES_A_TAG.search(text):
        return literal  # as most are, and parsing takes a hundred times as long
    from jinja2 import Environment, TemplateSyntaxError, meta

    try:
        tree = Environment().parse(text)
    except (TemplateSyntaxError, RecursionError):
        return [None]  # the generator will say what is wrong
    return list(meta.find_referenced_templates(tree))
