"""`verify --device hip`, on the emulated GPU."""

from xml.etree import ElementTree

import pytest

from subtile.cli import main
from subtile.verify import isolated_gpu as isolation
from tests.support import write_files

STRAY = """
def stray(context):
    low, high = context.sgprs[0], context.sgprs[1]
    yield f"s_mov_b32 {low}, 0x100\\n s_mov_b32 {high}, 0"
    yield f"s_load_dword {low}, s[{low.index}:{high.index}], 0"
"""
SPEC = """
targets: [gfx942]
defaults: {a: bf16, d: bf16, layout: TN, waves: 1x1}
solutions:
  - {tile: 16x16x32, fragments: {prologue: fragments/stray.py:stray}}
  - {tile: 32x16x32, split_k: 2}
"""
SOUND = "*32x16x32*"
AS_ROCR_DOES = "import os, subtile.runtime.hip_api as api; api.HipLibrary.error = lambda *_: os.abort(); "


@pytest.fixture
def verify(tmp_path, monkeypatch, capsys, use_gpu, isolated_gpu):
    write_files(tmp_path, {"specs/two.yaml": SPEC, "fragments/stray.py": STRAY})
    monkeypatch.chdir(tmp_path)
    use_gpu("gfx942")
    isolated_gpu("gfx942")

    def verify(*words):
        status = main(["verify", "--device", "hip", *words])
        return status, "".join(capsys.readouterr())

    return verify


@pytest.mark.parametrize(
    ("prelude", "said"), [("", "hipErrorLaunchFailure"), (AS_ROCR_DOES, "ended with status -6")]
)
def test_a_fault_is_its_kernels_verdict_and_the_next_kernel_is_checked(verify, monkeypatch, prelude, said):
    """A worker would not see the patch, so this also shows that one job is the default."""
    monkeypatch.setattr(isolation, "_START", isolation._START.replace("from ", prelude + "from ", 1))
    status, printed = verify("--junit", "junit.xml", "--problem", "odd-strides")
    assert status == 1 and "2 checked in this run, 1 failed" in printed
    [failure] = ElementTree.parse("junit.xml").iter("failure")
    assert said in failure.text and "--problem odd-strides --device hip" in failure.text


def test_a_kernel_that_hangs_is_stopped(verify, monkeypatch):
    prelude = "import time, subtile.runtime.hip as hip; hip.HipDevice.run = lambda *_: time.sleep(60); "
    monkeypatch.setattr(isolation, "_START", isolation._START.replace("from ", prelude + "from ", 1))
    ask = isolation.IsolatedGpu._ask

    def impatient_once_open(*arguments):
        ask(*arguments)
        monkeypatch.setattr(isolation, "_MOST_SECONDS", 0.01)

    monkeypatch.setattr(isolation.IsolatedGpu, "_ask", impatient_once_open)
    status, printed = verify(SOUND)
    assert status == 1 and "1 failed" in printed and "did not finish" in printed


def test_a_pass_counts_only_for_the_gpu_that_gave_it(verify, use_gpu):
    assert verify(SOUND) == (0, "1 kernel: 1 checked in this run, 0 failed\n")
    assert "0 checked" in verify(SOUND)[1]
    use_gpu("gfx942", devices=0)
    status, printed = verify(SOUND, "--target", "gfx942")
    assert status == 1 and "no AMD GPU" in printed
