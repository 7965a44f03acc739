"""Small projects to edit, break and compare with a clean build."""

import itertools
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from subtile.codegen import builtin_templates
from subtile.codegen.template_files import templates_of
from subtile.contract.solution import Solution
from subtile.geometry import plan
from tests.support import run_graph, write_files

TN, NN = (
    Solution.of("gfx950", "bf16", "bf16", "f32", layout, (16, 16, 32), (1, 1)) for layout in ("TN", "NN")
)
SUBTILE = [sys.executable, "-m", "subtile"]


def spec(*entries, targets="gfx950"):
    """Each entry is the inside of a flow mapping, over the smallest kernel there is."""
    head = f"targets: [{targets}]\ndefaults: {{a: bf16, d: f32, layout: TN, tile: 16x16x32, waves: 1x1}}\n"
    return head + "solutions:\n" + "".join(f"  - {{{entry}}}\n" for entry in entries or [""])


def fragment(priority):
    return f'def mark(context):\n    return "s_setprio {priority}"\n'


def strided_template(addition):
    """An override of a template that NN kernels use and TN kernels do not."""
    name = min(set(templates_of(plan(NN))) - set(templates_of(plan(TN))))
    return {f"templates/{name}": (builtin_templates() / name).read_text() + addition + "\n"}


class Project:
    def __init__(self, folder, files=None):
        self.folder, self.out = folder, folder / "out"
        (folder / "specs").mkdir(parents=True, exist_ok=True)
        self.write(files or {})

    def write(self, files):
        write_files(self.folder, files)

    def build(self, **options):
        """The names of the kernels that were generated."""
        return sorted(name for _, name in run_graph(self.folder, **options).session.built)

    def command(self, *words, **settings):
        return subprocess.run([*SUBTILE, *words], cwd=self.folder, capture_output=True, text=True, **settings)

    def paths(self):
        return sorted(path for part in ("lib", "fat") for path in (self.out / part).rglob("*"))

    def outputs(self):
        return {
            str(path.relative_to(self.out)): path.is_file() and path.read_bytes() for path in self.paths()
        }

    def stamps(self):
        return {
            path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in self.paths() if path.is_file()
        }

    def clean_outputs(self, **options):
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, "copy")
            shutil.copytree(self.folder, copy, ignore=shutil.ignore_patterns("out"))
            run_graph(copy, **options)
            return Project(copy).outputs()

    def build_and_die(self, step, how):
        """Build in a child that gets a signal just before its nth rename or removal. False if it finished."""
        if child := os.fork():
            return os.waitpid(child, 0)[1] != 0
        steps = itertools.count()

        def watch(event, arguments):
            is_change = event in ("os.rename", "os.remove") and str(arguments[0]).startswith(str(self.out))
            if is_change and next(steps) == step:
                signal.raise_signal(how)

        try:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            sys.addaudithook(watch)
            self.build()
            os._exit(0)
        finally:
            os._exit(1)


def damage(path):
    """Flip one byte, keeping the size and the modification time."""
    status, data = path.stat(), bytearray(path.read_bytes() or b"\0")
    data[len(data) // 2] ^= 0xFF
    path.write_bytes(data)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
