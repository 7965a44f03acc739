"""Each instruction's file and line, in templates, fragments and sources."""

import re
from pathlib import Path

import pytest

from subtile.build import jobs
from subtile.build.options import Options
from subtile.build.session import Session
from subtile.build.verification import VerificationFailed
from subtile.codegen.origins import TracedGenerator, split_places
from subtile.codegen.template_files import builtin_texts
from subtile.geometry import Infeasible, plan
from tests.kernels import generator, random_epilogue, random_format, random_solution
from tests.support import run_graph, write_files

EXAMPLE = Path(__file__).parents[2] / "examples/hand_written"
ONE_WAVE = (EXAMPLE / "kernels/one_wave.s").read_text()
OWN_SPEC = (EXAMPLE / "specs/hand_written.yaml").read_text().partition("  # A gen")[0].replace("gfx942, ", "")
STOCK = builtin_texts()


def spec(keys="", target="gfx950"):
    gemm = "a: bf16, d: f32, layout: TN, tile: 32x32x32, waves: 1x1"
    return {"specs/a.yaml": f"targets: [{target}]\nsolutions:\n  - {{{gemm}, {keys}}}\n"}


def line_of(part, text):
    return text[: text.index(part)].count("\n") + 1


def words(code):
    return [word for word in code.split() if word != "offset:0"]


def failure(folder, files):
    write_files(folder, files)
    with pytest.raises(VerificationFailed) as failed:
        run_graph(folder, "verify")
    return str(failed.value)


def listing_of(folder, files):
    write_files(folder, files)
    with Session(Options(project=folder), read_only=True) as session:
        [kernel] = session.manifest.select(())
        inputs = session.manifest.snapshot, None, kernel.geometry
    return jobs.listings(*inputs, jobs.code_object(*inputs))[kernel.name]


def origins(listing, part):
    return [list(map(str, line.places)) for line in listing.lines if part in line.text and line.places]


@pytest.mark.parametrize("target", ["gfx950", "gfx1201"])
def test_a_wrong_element_names_its_store_in_an_entrys_own_templates(tmp_path, target):
    stray = "buffer_store_dword v0, {{ store.offset }}, {{ store.descriptor }}, {{ store.soffset }} offen\n"
    stores = STOCK["store/base.s.j2"].replace("{% endfor", stray + "{% endfor")
    message = failure(tmp_path, spec("templates: mine", target) | {"mine/store/base.s.j2": stores})
    assert re.search(r"wave 0: lane \d+ stored D\[0, 0, \d+\]", message)
    assert re.search(rf"mine/store/base.s.j2:{line_of(stray, stores)}, after .*: buffer_store", message)


def test_an_element_that_is_never_stored_is_called_so(tmp_path):
    message = failure(tmp_path, spec() | {"templates/store/base.s.j2": ""})
    assert "nothing stored D[0, 0, 0]" in message


FRAGMENT = '''from subtile.isa import op
from helper import doubled
TEXT = """\\
    v_mov_b32 {0}, 11
    v_mov_b32 {0}, 12
"""
def mine(context):
    x = context.vgprs[0]
    first = [
        op.v_mov_b32(x, 10),
        TEXT.format(x),
    ]
    yield first
    yield op.v_mov_b32(x, 10)
    if context.values:
        yield f"v_mov_b32 {x}, 13"
    else:
        yield f"v_mov_b32 {x}, 13"
    yield doubled(x)
'''


def test_a_fragments_instructions_name_the_python_lines_that_made_them(tmp_path):
    helper = "from subtile.isa import op\ndef doubled(x):\n    return op.v_mul_lo_u32(x, 14, x)\n"
    files = spec("fragments: {prologue: 'f.py:mine'}") | {"f.py": FRAGMENT, "helper.py": helper}
    found = origins(listing_of(tmp_path, files), "f.py:mine")
    assert [first for first, *_ in found] == [
        "f.py:10",
        "f.py:4",
        "f.py:5",
        "f.py:14",
        "f.py:18",
        "helper.py:3",
    ]
    assert found[0][1] == f"subtile/templates/kernel.s.j2:{line_of('fragment(', STOCK['kernel.s.j2'])}"


def test_lines_are_counted_through_jinjas_macros_and_trimming(tmp_path):
    text = """{% extends "kernel.s.j2" %}
{% macro set(value) -%}

  s_mov_b32 s60, {{ value }}
{%- endmacro %}
{% block outputs %}{# a comment
of two lines #}
{{ set(1001) }}
  {{ "S_MOV_B32 s60, 1002" | lower }}
{{ super() }}
{% endblock %}
"""
    listing = listing_of(tmp_path, spec() | {"templates/kernel.s.j2": text})
    assert origins(listing, "1001") + origins(listing, "1002") == [
        [f"templates/kernel.s.j2:{x}"] for x in (4, 9)
    ]
    assert origins(listing, "s_endpgm")[-1][0].startswith("subtile/templates/kernel.s.j2:")


def test_a_fault_in_a_source_names_both_its_lines(tmp_path):
    text = ONE_WAVE.replace("vmcnt(0)", "vmcnt(1)").replace("\n", "\r\n")
    message = failure(tmp_path, {"specs/a.yaml": OWN_SPEC, "kernels/one_wave.s": text})
    for part in ("v_mfma", "global_load_dwordx2 v[6:7]"):
        assert f"kernels/one_wave.s:{line_of(part, text)}, after .Lloop: {part}" in message


def test_a_sources_macros_and_included_files_have_their_own_lines(tmp_path):
    included = "/* two\nlines */\n.macro pause count\n  s_nop \\count\n  .rept 2\n  s_nop 0\n  .endr\n.endm\n"
    text = '.include "pause.inc"\n' + ONE_WAVE.replace("s_nop 7", "pause 7")
    files = {"specs/a.yaml": OWN_SPEC, "kernels/one_wave.s": text, "kernels/pause.inc": included}
    call = f"kernels/one_wave.s:{line_of('pause 7', text)}"
    assert origins(listing_of(tmp_path, files), "s_nop")[:3] == [
        [f"kernels/pause.inc:{x}", call] for x in (4, 6, 6)
    ]


@pytest.mark.parametrize("seed", [1, *(pytest.param(x, marks=pytest.mark.slow) for x in range(2, 60))])
def test_tracing_changes_no_instruction_and_misses_only_those_that_passes_add(seed):
    traced, targets = TracedGenerator(STOCK, {}), ("gfx950", "gfx942", "gfx90a", "gfx1100", "gfx1201")
    for solution in (random_solution(seed, targets), random_epilogue(seed), random_format(seed)):
        try:
            planned = plan(solution)
        except Infeasible:
            continue
        for plain, again in zip(generator().render_plan(planned), traced.render_plan(planned), strict=True):
            lines = list(map(split_places, again.code.split("\n")))
            assert words("\n".join(text for text, _ in lines)) == words(plain.code)
            unplaced = {
                text.split()[0] for text, places in lines if re.match(r" +[a-z]", text) and not places
            }
            assert all(re.match(r"s_|v_nop|buffer_(wb|inv|gl)|global_(wb|inv)", x) for x in unplaced), (
                unplaced
            )
