"""Projects with a fragment or a template of their own, run through the command line."""

import json

from subtile.cli import main
from subtile.codegen.template_files import builtin_texts
from tests.kernels import solution
from tests.support import spec_for, write_files

SMALL = "gfx950 bf16 f32 TN 32x32x64 2x1"


def with_fragment(folder, source, points=("epilogue",), text=SMALL):
    """The function `mine` of `source` stands at each of the points."""
    built = solution(text, fragments=tuple((point, "my.py:mine") for point in sorted(points)))
    write_files(folder, {"specs/one.yaml": spec_for([built]), "my.py": source})
    return built


def with_template(folder, name, old, new):
    """Overrides a template with `old` replaced by `new`. Returns the line on which that starts."""
    before, found, after = builtin_texts()[name].partition(old)
    assert found
    write_files(
        folder, {"specs/one.yaml": spec_for([solution(SMALL)]), f"templates/{name}": before + new + after}
    )
    return before.count("\n") + 1


def run(capsys, folder, *words, status=0):
    """The command's output or, if it is to fail, its error."""
    found = main([*words, "-C", str(folder)])
    out, err = capsys.readouterr()
    assert found == status, err
    assert "Traceback" not in out + err
    return err if status else out


def verifies(capsys, folder, kernels=1):
    counts = json.loads(run(capsys, folder, "verify", "-j1", "--json"))
    return (counts["verified"], counts["failed"]) == (kernels, 0)
