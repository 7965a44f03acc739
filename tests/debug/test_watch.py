import signal
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial

from tests.debug.test_origins import spec
from tests.support import write_files

FRAGMENT = """from helper import ADDED
def add(context):
    return [f"v_add_f32 {x}, {ADDED}, {x}" for x in context.values]
add.reference = lambda values: values + 1
"""


def test_each_save_gets_its_verdict_whatever_came_before(tmp_path):
    log = tmp_path / "log.txt"  # in the project, where writing it must not start another run
    files = spec("fragments: {epilogue: 'lib/f.py:add'}")

    def verdict_after(saved):
        runs = log.read_text().count("watching for changes")
        write_files(tmp_path, saved)
        deadline = time.monotonic() + 200
        while (text := log.read_text()).count("watching for changes") == runs:
            assert time.monotonic() < deadline and process.poll() is None, text
            time.sleep(0.02)
        return text.split("watching for changes")[runs]

    write_files(tmp_path, files)
    command = [sys.executable, "-m", "subtile", "verify", "--watch", "--problem", "iterations-1"]
    hear_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job ignores it
    with (
        log.open("w") as output,
        subprocess.Popen(
            [*command, "-C", tmp_path], stdout=output, stderr=output, preexec_fn=hear_ctrl_c
        ) as process,
    ):
        try:
            assert "has no file lib/f.py" in verdict_after({})
            assert "No module named 'helper'" in verdict_after({"lib/f.py": FRAGMENT})
            assert "1 checked in this run, 0 failed" in verdict_after({"lib/helper.py": "ADDED = 1.0"})
            assert "stored D[0, 0, 0]" in verdict_after({"lib/helper.py": "ADDED = 2.0"})
            assert "nothing stored" in verdict_after({"templates/store/base.s.j2": ""})
            assert "specs/a.yaml:" in verdict_after({"specs/a.yaml": "solutions: ["})
        finally:
            process.send_signal(signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                process.wait(60)
            process.kill()
    assert process.returncode == 130
    assert "Traceback" not in log.read_text()
