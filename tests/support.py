"""Projects for tests to build."""

import io
import json
import tempfile
from pathlib import Path

from subtile.build.goals import Build
from subtile.build.options import Options
from subtile.build.session import Session
from subtile.contract.keys import spell
from subtile.contract.operations.own import Own
from subtile.toolchain.bundle import write_bundle


def spec_for(solutions):
    """The text of a spec that gives exactly these solutions, which share one target."""
    [target] = {solution.target for solution in solutions}
    return json.dumps({"targets": [target], "solutions": list(map(_entry, solutions))})


def _entry(solution):
    entry = {key: value for key, value in solution.spec_keys.items() if value not in (None, "", ())}
    del entry["target"]
    entry = {key: value for key, value in entry.items() if key not in Own.keys}
    entry["fragments"] = dict(solution.fragments)
    entry |= solution.own.collections
    return {key: spell(value) if isinstance(value, tuple) else value for key, value in entry.items()}


def write_files(folder, files):
    for name, text in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def run_graph(project, goal="build", **options):
    """Run a goal in this process, and return the finished graph."""
    with Session(Options(project=Path(project), **{"jobs": 1, **options})) as session:
        graph = Build(session)
        graph.run(goal)
    return graph


def build_library(folder, solutions, files=None):
    """Build a spec's text, or some `Solution`s, and return `out/lib`. `files` adds fragments or templates."""
    if isinstance(solutions, str):
        specs = {"specs/test.yaml": solutions}
    else:
        solutions = list(solutions)
        specs = {
            f"specs/{target}.yaml": spec_for([s for s in solutions if s.target == target])
            for target in {solution.target for solution in solutions}
        }
    write_files(folder, specs | (files or {}))
    run_graph(folder)
    return Path(folder, "out/lib")


def bundle(code_objects):
    """Make a compressed bundle of one code object for each target."""
    output = io.BytesIO()
    with tempfile.TemporaryDirectory() as folder:
        for target, data in code_objects.items():
            Path(folder, target).write_bytes(data)
        write_bundle({target: Path(folder, target) for target in code_objects}, output)
    return output.getvalue()
