import json
import os
import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path

from subtile.base.errors import SubtileError
from subtile.base.user_files import write_output
from subtile.spec import json_schema

_SPEC = """\
# yaml-language-server: $schema=spec.schema.json
# One file is one library. A list is a sweep: an entry expands to the product of its lists.
targets: [gfx950]
defaults: {a: bf16, d: bf16, layout: TN}
solutions:
  - tile: 256x256x64
    waves: 2x2
  - tile: [64x64x64, 128x128x64]
    waves: 2x2
    layout: [TN, NN]
"""

_DODO = '''\
"""`doit build`, `doit verify`, `doit package`, `doit report` and more: see `doit list`."""

from subtile.build.graph import doit_tasks

globals().update(doit_tasks(__file__))
'''


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="where to write it")


def run(arguments: Namespace) -> None:
    folder: Path = arguments.folder
    files = {
        "specs/starter.yaml": _SPEC,
        "specs/spec.schema.json": json.dumps(json_schema(), indent=2) + "\n",
        "dodo.py": _DODO,
    }
    if taken := [name for name in files if os.path.lexists(folder / name)]:
        raise SubtileError(f"{folder} already has {', '.join(taken)}; nothing was written")
    if not os.path.lexists(folder / ".gitignore"):
        files[".gitignore"] = "/out/\n.doit.db*\n__pycache__/\n"
    for name, text in files.items():
        write_output(folder / name, text.encode())
    print(f"wrote a project; next: cd {shlex.quote(str(folder))} && subtile build")
