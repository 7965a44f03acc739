"""Where imported specs go, and getting them there without harming what is already there."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from subtile.base.errors import SubtileError
from subtile.base.user_files import read_at_most, write_output
from subtile.importer.convert import Conversion, convert
from subtile.importer.document import LIMITS
from subtile.spec import load_spec


def spec_paths(sources: Iterable[Path], folder: Path) -> dict[Path, Path]:
    """Name each spec after its source, and where sources share a name, after their folders too."""
    # Unlike `Path.resolve`, this does not raise for a link to itself, which is reported when it is read.
    resolved = {Path(os.path.realpath(source)): source for source in sources}
    stems = Counter(source.stem.lower() for source in resolved.values())
    top = Path(os.path.commonpath([path.parent for path in resolved]))
    paths = {}
    for path, source in resolved.items():
        folders = path.parent.relative_to(top).parts if stems[source.stem.lower()] > 1 else ()
        name = re.sub(r"[^A-Za-z0-9_-]+", "_", "_".join((*folders, source.stem))).strip("_-")
        paths[source] = folder / f"{name or 'imported'}.yaml"
    return paths


def import_file(source: Path, destination: Path) -> Conversion:
    conversion = convert(read_at_most(source, LIMITS.mebibytes), source.name)
    content = conversion.spec.encode()
    load_spec(content, destination.name)  # a spec has limits of its own, such as its size
    if not destination.is_file():
        write_output(destination, content)
    elif read_at_most(destination, LIMITS.mebibytes).splitlines() != content.splitlines():
        raise SubtileError(f"{destination} exists with other content: remove it, or import elsewhere")
    return conversion
