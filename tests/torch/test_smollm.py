"""The example's model, downloaded by name, with every Linear on the emulator."""

import runpy
from pathlib import Path

import pytest

import subtile
from tests.support import build_library

EXAMPLE = Path(__file__).parents[2] / "examples/smollm"


@pytest.mark.slow
@pytest.mark.parametrize(("target", "int4"), [("gfx950", False), ("gfx1201", False), ("gfx950", True)])
def test_the_next_token_is_pytorchs(tmp_path, capsys, target, int4):
    pytest.importorskip("transformers")
    lib = subtile.Library.open(build_library(tmp_path, (EXAMPLE / "specs/smollm.yaml").read_text()), target)
    next_logits = runpy.run_path(EXAMPLE / "next_token.py")["next_logits"]
    expected, found = next_logits(lib, "The capital of France is", int4)
    report = capsys.readouterr().err
    assert f"moved 211 of 211 layers to {target}" in report and ("int4" in report) == int4
    assert found.argmax() == expected.argmax()
    assert (found - expected).abs().max() < expected.abs().max() / 16
