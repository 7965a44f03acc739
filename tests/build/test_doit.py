"""A user's own tasks and settings work beside ours, as doit's manual says."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

from tests.build.projects import Project, spec

ROOT = Path(__file__).parents[2]
OURS = "from subtile.build.graph import doit_tasks\nglobals().update(doit_tasks(__file__))\n"
THEIRS = """
import os
from doit import create_after, get_var
from doit.tools import result_dep

def task_spec():
    made = "specs/made.yaml"
    return {"actions": [f"cp source.yaml {made}"], "file_dep": ["source.yaml"], "targets": [made]}

@create_after()
def task_ship():
    return {"actions": ["cp out/fat/made.co shipped"], "file_dep": [os.path.abspath("out/fat/made.co")]}

def task_count():
    return {"actions": ["true"], "uptodate": [result_dep("build")]}

def task_all():
    return {"actions": [f"echo {get_var('flavour')} > flavour"], "task_dep": ["ship", "count"]}
"""


def doit(folder, *words, status=0):
    done = subprocess.run([sys.executable, "-m", "doit", *words], cwd=folder, capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (status, False), done.stdout + done.stderr
    return done.stdout + done.stderr


def ran(folder, *words):
    return {line.split()[1] for line in doit(folder, *words).splitlines() if line.startswith(".  ")}


def test_own_tasks_write_our_specs_and_read_our_files_in_processes(tmp_path):
    dodo = f"{OURS}DOIT_CONFIG = {{'default_tasks': ['all'], 'num_process': 2}}\n{THEIRS}"
    project = Project(tmp_path, {"dodo.py": dodo, "source.yaml": spec()})
    assert ran(tmp_path, "flavour=mint") >= {"spec", "build", "ship", "count", "all"}
    assert (tmp_path / "flavour").read_text() == "mint\n"
    assert ran(tmp_path) == {"all"}
    project.write({"source.yaml": spec("layout: NN")})
    assert ran(tmp_path, "ship") >= {"spec", "build", "ship"}
    assert (tmp_path / "shipped").read_bytes() == project.clean_outputs()["fat/made.co"]
    assert ran(tmp_path, "count") == {"count"}


def test_doits_own_commands_and_settings_work(tmp_path):
    dodo = f"DOIT_CONFIG = {{'reporter': 'json', 'verbosity': 0}}\n{OURS}"
    Project(tmp_path, {"dodo.py": dodo, "specs/a.yaml": spec()})

    def results():
        return {task["name"]: task["result"] for task in json.loads(doit(tmp_path, "-n", "0"))["tasks"]}

    assert results() == {"plan": "success", "build": "success"}
    doit(tmp_path, "forget", "build")
    assert results() == {"plan": "up-to-date", "build": "success"}
    doit(tmp_path, "ignore", "build")
    assert results()["build"] == "ignore"
    assert "'kernels': 1" in doit(tmp_path, "dumpdb")
    assert "unknown variable 'traget'" in doit(tmp_path, "build", "traget=gfx950", status=3)


def test_the_example_tunes_builds_and_ships_and_redoes_only_what_an_edit_touches(tmp_path):
    ignored = shutil.ignore_patterns("out", "specs", "shipped", ".doit.db*")
    folder = shutil.copytree(ROOT / "examples/tune_and_ship", tmp_path / "example", ignore=ignored)
    assert ran(folder) >= {"tune:decode", "tune:prefill", "build", "verify", "package", "ship"}
    [shipped] = folder.glob("shipped/*")
    assert ran(folder) == set()
    (folder / "sizes/decode.txt").write_text("2048x16x1024\n")
    before, again = shipped.read_bytes(), ran(folder)
    assert again >= {"tune:decode", "index:gfx950", "package", "ship"}
    assert not [name for name in again if "prefill" in name]
    assert before != shipped.read_bytes() == (folder / "out/dist" / shipped.name).read_bytes()
