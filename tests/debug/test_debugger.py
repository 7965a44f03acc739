import io
import re
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest

from subtile.cli import main
from tests.debug.test_origins import ONE_WAVE, OWN_SPEC, STOCK, line_of, spec
from tests.support import write_files

ROOT = Path(__file__).parents[2]


def debug(capsys, folder, *commands, status=0, flags=()):
    words = [word for command in commands for word in ("-c", command)]
    assert main(["debug", "*", "-C", str(folder), *flags, *words]) == status
    return "".join(capsys.readouterr())


def numbers(title, output):
    return [list(map(float, row.split())) for row in re.findall(rf"^  {title} +(.*)", output, re.MULTILINE)]


def source(folder, text):
    write_files(folder, {"specs/a.yaml": OWN_SPEC, "kernels/one_wave.s": text})
    return folder


def test_the_docs_walk_from_a_planted_bug_to_its_line(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "templates").symlink_to(ROOT / "templates")
    page = (ROOT / "docs/debugging.md").read_text()
    steps = re.findall(r"```sh\n(.*?)```\n```\n(.*?)```", page, re.DOTALL)
    assert len(steps) == 2
    for commands, shown in steps:
        for command in commands.replace("\\\n", "").splitlines():
            if command.startswith("subtile"):
                assert main(shlex.split(command)[1:]) == ("verify" in command)
            else:
                subprocess.run(command, shell=True, check=True)
        output = "".join(capsys.readouterr())
        for line in shown.splitlines():
            assert re.search(".*".join(map(re.escape, line.split("..."))), output), output
    [lane], [row] = numbers("lane 0", output), numbers("row 0", output)
    assert lane == row[8:16] != row[:8]


@pytest.mark.parametrize("layout", ["TN", "NT"])
def test_the_tiles_in_lds_multiply_to_the_accumulators(tmp_path, capsys, layout):
    write_files(tmp_path, {name: text.replace("TN", layout) for name, text in spec().items()})
    name = f"local_read/{'base' if layout == 'TN' else 'TLU1'}.s.j2"
    reads = f"{name}:{line_of('  ds_read', STOCK[name])}"
    commands = f"b {reads}", "c", "lds a", "lds b", "delete", "b epilogue", "c", "p accum", "p arg_k", "c"
    output = debug(capsys, tmp_path, *commands, flags=("--size", "32x32x32"))
    tiles = np.array(numbers(r"(?:row|column|k) \d+", output)).reshape(2, 32, 32)
    product = tiles[0] @ tiles[1].T if layout == "TN" else tiles[0].T @ tiles[1]
    assert product.any()
    assert sorted(np.ravel(numbers(r"lane \d+", output))) == sorted(product.ravel())
    assert "as u32 = 32" in output
    assert "the results are right" in output


def test_accumulators_above_v255_have_their_usual_name(tmp_path, capsys):
    entry = "{a: bf16, d: f32, layout: TN, tile: 128x128x32, waves: 1x1}"
    write_files(tmp_path, {"specs/a.yaml": f"targets: [gfx1250]\nsolutions: [{entry}]"})
    output = debug(capsys, tmp_path, "b epilogue", "c", "p accum", flags=("--size", "128x128x32"))
    first, last = map(int, re.search(r"accum \(v\[(\d+):(\d+)\]\) as f32", output).groups())
    assert last - first == 511
    assert np.any(numbers(r"lane \d+", output))


def test_a_piped_script_steps_through_a_source_by_its_own_names(tmp_path, capsys, monkeypatch):
    text = "left = 10\n" + ONE_WAVE.replace("s_sub_u32 s10, s10", "s_sub_u32 s[left], s[left]")
    script = "b .Lloop workgroup 1\nc\n\n# K counts down\np left\nstep 3\np left\nc\np left\n"
    script += "run\np v0 lanes 5-6\n"
    monkeypatch.setattr("sys.stdin", io.StringIO(script))
    output = debug(capsys, source(tmp_path, text), flags=("--size", "32x16x48"))
    assert re.findall(r"left \(s10\) as u32 = (\d+)", output) == ["48", "32", "32"]
    assert output.count("workgroup (1, 0, 0), wave 0") == 3
    assert f"kernels/one_wave.s:{line_of('s_cmp_lg', text)}, after .Lloop: s_cmp_lg" in output
    assert numbers(r"lane \d", output)[-2:] == [[5], [6]]


@pytest.mark.parametrize(
    ("old", "new", "cause", "at"),
    [
        ("s_nop 7", "", "wait states", "global_store"),
        ("32, 0, v[8:9]", "64, 0, v[8:9]", "offset", "global_load_dwordx2 v[4:5]"),
        (
            "s_endpgm",
            "global_store_dword v[12:13], v8, off\ns_endpgm",
            "stores D[0, 0, 0]",
            "global_store_dword v[12:13], v8",
        ),
    ],
)
def test_continue_stops_just_before_the_failure(tmp_path, capsys, old, new, cause, at):
    text = ONE_WAVE.replace(old, new)
    output = debug(
        capsys,
        source(tmp_path, text),
        "continue",
        "print s10",
        "step",
        "step",
        flags=("--size", "16x16x32"),
        status=int("stores" not in cause),
    )
    stop, after = output.split("(subtile) continue")[1].split("(subtile) print s10")
    assert cause in stop
    assert f"one_wave.s:{line_of(at, text)}, after .Lloop: {at}" in stop.splitlines()[-1]
    assert f"s10 as u32 = {16 if 'load' in at else 0}" in after


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_a_mistake_gets_its_reason_and_ends_only_a_script(tmp_path, capsys, monkeypatch):
    mistakes = {
        "frob": "no such command",
        "break one_wave.s:1": "no instruction",
        "print v200": "the kernel has no v200",
        "print v0 f64": "too short",
        "print v0 lanes 0-64": "0 to 63",
        "print nobody": "no register is called",
        "print v[1:": "no register is called",
        "lds a": "give an address",
        "lds 0": "0 bytes of LDS",
        "step -1": "not a number",
        "delete 1": "no such breakpoint",
    }
    folder, flags = source(tmp_path, ONE_WAVE), ("--size", "16x16x16")
    monkeypatch.setattr("sys.stdin", Terminal("\n".join(mistakes)))
    answers = debug(capsys, folder, flags=flags).split("(subtile) ")[1:-1]
    for reason, answer in zip(mistakes.values(), answers, strict=True):
        assert reason in answer
    assert "as u32" not in debug(capsys, folder, "frob", "print v0", status=1, flags=flags)
