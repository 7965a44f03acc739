"""The templates that spell the loops' loads and LDS accesses."""

import re
import shutil
from pathlib import Path

import pytest

from subtile.codegen.generator import Generator
from subtile.codegen.template_files import builtin_texts, templates_of
from subtile.codegen.template_lines import parse_lines
from subtile.geometry import plan
from subtile.isa.parser import Parser
from tests.assurance.subjects import REPRESENTATIVE
from tests.codegen.extensions.projects import run, verifies
from tests.kernels import code_of, generator, solution

ROOT = Path(__file__).parents[3]

KERNELS = [
    solution("gfx950 bf16 bf16 TT 64x64x128 2x2", local_read_a="1x2"),
    solution("gfx942 i8 i32 NN 64x32x64 2x1"),
    solution("gfx942 f16 f32 TN 16x16x16 1x1", mfma="none"),
    solution("gfx950 mxfp4 bf16 TN 32x64x256 1x2", tiled_b=True),
    solution("gfx950 mxfp6 bf16 NN 32x32x256 1x1", scale_read_a="lds", local_read_b="2x2"),
]


def instructions(code):
    lines = (line.partition("//")[0].replace(" offset:0", "").strip() for line in code.splitlines())
    return list(filter(None, lines))


def with_overrides(kernel, overrides):
    return Generator(builtin_texts() | overrides, {}).render(kernel)[0]


@pytest.mark.parametrize("target", ["gfx942", "gfx950"])
def test_the_example_adds_nt_to_one_tags_loads_and_nothing_else(target):
    kernel = solution(f"{target} bf16 bf16 TN 128x64x64 2x2", read_a="2x2")
    name = "global_read/2x2.s.j2"
    edited = with_overrides(kernel, {name: (ROOT / "examples/streaming/templates" / name).read_text()})
    assert [line.replace(" nt", "") for line in instructions(edited.code)] == instructions(code_of(kernel))
    assert not edited.warnings
    pipelined, _, rest = edited.code.partition(".Ltail:")
    for part in (pipelined, rest.partition(".Lepilogue:")[0]):
        loads = [line for line in part.splitlines() if "buffer_load" in line]
        assert {(line.partition("// ")[2][0], " nt" in line) for line in loads} == {("A", True), ("B", False)}
    assert re.search(r"buffer_load_ushort .* nt ", rest)


def test_the_example_verifies(tmp_path, capsys):
    project = shutil.copytree(
        ROOT / "examples/streaming", tmp_path / "p", ignore=shutil.ignore_patterns("out")
    )
    assert verifies(capsys, project, kernels=2)
    assert " nt" in run(capsys, project, "show", "*", "--target", "gfx950")


@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.name)
def test_every_load_store_and_lds_access_is_spelled_by_a_template(kernel):
    marked = {
        name: re.sub(r"(?m)^(  (?:ds_|buffer_|v_perm)[^/\n]*).*", r"\1 // spelled", text)
        for name, text in builtin_texts().items()
    }
    loops, _, epilogue = with_overrides(kernel, marked).code.partition(".Lepilogue:")
    accesses = re.findall(r"(?m)^  (?:ds_|buffer_|v_perm).*", loops) + re.findall(
        r"(?m)^  buffer_.*", epilogue
    )
    assert accesses
    assert all(line.endswith("// spelled") for line in accesses)


@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.name)
def test_a_kernel_names_each_small_template_that_it_opens(kernel):
    texts, named = builtin_texts(), templates_of(plan(kernel))
    small = [name for name in texts if re.match(r"(fill|\w+_read)/(?!base)", name)]
    unnamed = {name: "{{ 1 // 0 }}" for name in small if name not in named}
    assert with_overrides(kernel, unnamed).code == code_of(kernel)


@pytest.mark.parametrize("buffer", [None, 0, 3])
@pytest.mark.parametrize(
    "line",
    [
        "  ds_read_b128 v[8:11], v2 offset:4096  // A tile 0, step 1",
        "  ds_read_u8 v8, v2",
        "  ds_write_b64 v2, v[8:9] offset:16",
        "  buffer_load_dwordx4 v9, s[44:47], s86 offen offset:1024  lds  // A to LDS",
        "  buffer_load_dwordx2 v[4:5], v9, s[44:47], 0 offen   // B",
        "  buffer_store_dwordx4 a[4:7], v9, s[56:59], 0 offen offset:64 ",
        "  buffer_store_short v4, v9, s[56:59], 0 offen ",
        "  v_perm_b32 v1, v2, v3, s78",
    ],
)
def test_plain_lines_are_read_as_the_parser_reads_them(line, buffer):
    [quick], [parsed] = parse_lines(buffer, line), Parser(lds_buffer=buffer).parse(line)
    assert (quick.text, quick.pending, quick.touches) == (parsed.text, parsed.pending, parsed.touches)


@pytest.mark.parametrize(
    ("line", "counter"),
    [("s_waitcnt vmcnt(0)", "vmcnt"), ("ds_read_b32 v2, v0", "vmcnt"), ("s_nop 0", None)],
)
def test_code_that_forces_a_full_wait_in_the_loop_gets_a_warning(line, counter):
    chosen = solution("gfx950 bf16 f32 TN 64x64x64 2x2", fragments=(("loop", "f.py:f"),))
    [kernel] = Generator(builtin_texts(), {"f.py": f"def f(context): return {line!r}"}).render(chosen)
    assert bool(kernel.warnings) == bool(counter)
    assert not counter or any(f"until {counter} is 0" in warning for warning in kernel.warnings)


@pytest.mark.parametrize(
    "chosen", [*REPRESENTATIVE, solution("gfx950 mxfp4 bf16 TN 64x64x256 2x2")], ids=lambda each: each.name
)
def test_our_own_code_gets_no_warning(chosen):
    assert not any(kernel.warnings for kernel in generator().render(chosen))
