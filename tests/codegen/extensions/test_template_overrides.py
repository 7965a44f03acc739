import re

import pytest

from subtile.codegen.template_files import builtin_texts
from tests.codegen.extensions.projects import SMALL, run, verifies, with_template
from tests.kernels import solution
from tests.support import spec_for, write_files

POINT = '{{ fragment("epilogue", results.values) }}'
LOAD = "{{ loads.load_to_lds(load, buffer) }}"


def test_added_lines_get_their_waits_and_nops(tmp_path, capsys):
    there_and_back = """
{% for value in results.values %}
  v_mov_b32 {{ value }}, {{ value }} quad_perm:[1,0,3,2]
  ds_swizzle_b32 {{ value }}, {{ value }} offset:swizzle(SWAP,1)
{% endfor %}"""
    with_template(tmp_path, "epilogue.s.j2", POINT, there_and_back)
    assert "ds_swizzle_b32" in run(capsys, tmp_path, "show", solution(SMALL).name)
    assert verifies(capsys, tmp_path)


def test_a_load_to_lds_that_is_spelled_out_is_waited_for(tmp_path, capsys):
    with_template(tmp_path, "fill/to_lds.s.j2", LOAD, LOAD.replace(") }}", ").text }} mine"))
    assert "mine" in run(capsys, tmp_path, "show", solution(SMALL).name)
    assert verifies(capsys, tmp_path)


def test_an_override_that_breaks_the_kernel_fails_verification(tmp_path, capsys):
    with_template(tmp_path, "loop/run.s.j2", '{{ tail.barrier("the tile is in LDS") }}', "")
    assert "LDS" in run(capsys, tmp_path, "verify", "-j1", status=1)


def test_an_override_can_extend_the_template_that_it_replaces(tmp_path, capsys):
    extension = '{% extends "kernel.s.j2" %}{% block deliver %}\n  s_setprio 1\n{{ super() }}{% endblock %}'
    write_files(tmp_path, {"specs/one.yaml": spec_for([solution(SMALL)]), "templates/kernel.s.j2": extension})
    assert "s_setprio 1" in run(capsys, tmp_path, "show", solution(SMALL).name)
    # The stock file's own includes are still part of the kernel's key.
    with_template(tmp_path, "epilogue.s.j2", POINT, "  s_setprio 2")
    assert re.search(r"(?s)s_setprio 1.*s_setprio 2", run(capsys, tmp_path, "show", solution(SMALL).name))
    assert verifies(capsys, tmp_path)


@pytest.mark.parametrize(
    ("name", "old"),
    [("local_read/base.s.j2", "read.offset"), ("global_read/base.s.j2", "load.immediate")],
)
def test_a_mistake_is_blamed_on_a_template_that_the_kernel_uses(tmp_path, capsys, name, old):
    line = with_template(tmp_path, name, old, f"{old} + 70000")
    assert f"templates/{name}:{line}: " in run(capsys, tmp_path, "build", "-j1", status=1)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("loop/twin.s.j2", "", "is now templates/loop/unaligned.s.j2"),
        ("loop/run.s.j2", '{{ guarded.meet("") }}', "run.s.j2:1: `guarded` is now `tail`"),
        ("global_read/1x2.s.j2", "{{ fetch(groups[0]) }}", "1x2.s.j2:1: TypeError: fetch() missing"),
    ],
)
def test_an_override_from_an_earlier_release_is_told_what_to_do(tmp_path, capsys, name, text, message):
    write_files(tmp_path, {"specs/one.yaml": spec_for([solution(SMALL)]), f"templates/{name}": text})
    error = run(capsys, tmp_path, "build", "-j1", status=1)
    assert message in error and "copy the built-in template again" in error


def test_a_template_saved_on_windows_gives_the_same_kernel(tmp_path, capsys):
    write_files(tmp_path, {"specs/one.yaml": spec_for([solution(SMALL)]), "templates/.keep": ""})
    ours = run(capsys, tmp_path, "show", solution(SMALL).name)
    text = builtin_texts()["kernel.s.j2"].replace("\n", "\r\n")
    (tmp_path / "templates/kernel.s.j2").write_bytes(text.encode("utf-8-sig"))
    assert run(capsys, tmp_path, "show", solution(SMALL).name) == ours


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("{% fi %}", "Encountered unknown tag 'fi'"),
        ("{{ d.store_values }", "unexpected '}'"),
        ("{{ nothing }}", "`nothing` is not defined here. If this override is from an earlier release"),
        ("{{ results.nothing }}", "`nothing` is not defined here"),
        ("{{ subtiles.repeat }}", "this is a function; call it"),
        ("{{ subtiles.begin(1) }}", "TypeError"),
        ("{{ 1 // 0 }}", "ZeroDivisionError"),
        ('{% include "missing.j2" %}', "there is no template missing.j2"),
        ('{{ fragment("epilog") }}', "there is no fragment point 'epilog'"),
        ("  v_mov_b32 v2, oops  // why", "`v_mov_b32 v2, oops`: `oops` is no register"),
        ("  s_nop {{ 8 + 8 }}", "`s_nop 16`"),
        ("  .long 0", "only .set"),
    ],
)
def test_a_mistake_is_placed_by_file_and_line(tmp_path, capsys, mistake, message):
    line = with_template(tmp_path, "epilogue.s.j2", POINT, mistake)
    error = run(capsys, tmp_path, "build", "-j1", status=1)
    assert f"templates/epilogue.s.j2:{line}: " in error
    assert message in error


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("epilogue.s.j2", POINT, "{{ solution.tile }}", "`(32, 32, 64)`"),
        ("epilogue.s.j2", POINT, "{{ [results.store] }}", "templates/"),
        ("epilogue.s.j2", POINT, '{% include "reducer.s.j2" %}', "include or extend one another"),
        ("epilogue.s.j2", POINT, "v_mov_b32 v250, 0", "`v_mov_b32 v250, 0` uses v250"),
        ("epilogue.s.j2", POINT, "v_mov_b32 v2, v3 wrong", "`v_mov_b32 v2, v3 wrong`: "),
        ("epilogue.s.j2", POINT, "s_branch .Lnowhere", "`s_branch .Lnowhere` branches to a label"),
        ("kernel.s.j2", "  s_endpgm", "", "end it with s_endpgm"),
        ("kernel.s.j2", builtin_texts()["kernel.s.j2"], "", "the kernel has no instructions"),
        ("fill/to_lds.s.j2", LOAD, ".Lhere:", "their templates cannot branch"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_that_shows_later_is_named(tmp_path, capsys, name, old, new, message):
    with_template(tmp_path, name, old, new)
    assert message in run(capsys, tmp_path, "build", "-j1", status=1)
