"""The imports follow the table in docs/architecture.md."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parent.parent


def rows():
    table = (ROOT / "docs/architecture.md").read_text().partition("## Packages")[2].partition("\n## ")[0]
    return [
        re.findall(r"`(\w+)`", line.split("|")[1]) for line in table.splitlines() if line.startswith("| `")
    ]


def imports():
    """(importer, imported) for each pair of top-level parts of the package."""
    for path in (ROOT / "subtile").rglob("*.py"):
        part = path.relative_to(ROOT / "subtile").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module == "subtile":
                yield from ((part, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module.startswith("subtile."):
                yield part, node.module.split(".")[1]


def test_packages_import_only_from_lower_rows():
    depth = {name: index for index, row in enumerate(rows()) for name in row}
    pairs = {(x, y) for x, y in imports() if x != y and not x.startswith("__")}
    assert {(x, y) for x, y in pairs if depth[y] <= depth[x] and depth[x] < max(depth.values())} == set()


def test_the_emulator_knows_nothing_of_the_generator():
    assert {y for x, y in imports() if x == "emulator"} == {"emulator", "toolchain", "errors", "target"}
