"""A merged folder's own script, which merges it again after an upgrade. Packages run it from their triggers.

It is shell, so that it can tell a stale folder even where subtile can no longer run.
"""

import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from subtile.index import INDEX_FILE

SCRIPT = "refresh"
_STATE = """\
for source in {sources}; do
  (cd "$source" && find -L . -type f &&
    find -L . -type f \\( -name '*_lazy_*' -o -name {index} \\) -exec sha256sum {{}} +)
done 2>/dev/null | LC_ALL=C sort | sha256sum"""
_SCRIPT = """\
#!/bin/sh
# Merges this folder again if an upgrade has changed what it was merged from.
folder=$(dirname "$0")
state=$({state})
[ "$state" = {recorded} ] && ls "$folder"/TensileLibrary_lazy_* >/dev/null 2>&1 && exit 0
{command} --output="$folder" && exit 0
rm -f "$folder"/TensileLibrary_lazy_*
echo "$folder is stale and could not be merged again, so no library will load it" >&2
exit 1
"""


class Recipe(NamedTuple):
    command: Sequence[str]  # that merges, but for its output
    sources: Sequence[Path]  # the folders that it reads, with their links unresolved

    def write(self, folder: Path) -> None:
        state = _STATE.format(sources=shlex.join(map(str, self.sources)), index=INDEX_FILE)
        recorded = subprocess.check_output(["sh", "-c", state], text=True).rstrip("\n")
        text = _SCRIPT.format(state=state, recorded=shlex.quote(recorded), command=shlex.join(self.command))
        (folder / SCRIPT).write_text(text, encoding="utf-8", errors="surrogateescape")
