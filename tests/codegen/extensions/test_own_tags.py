"""Tags of one's own, and K iterations in an order of one's own."""

import random
import re
import shutil
from itertools import groupby
from pathlib import Path

import pytest

from subtile.base.errors import SubtileError
from subtile.cli import main
from subtile.codegen.generator import Generator
from subtile.codegen.template_files import builtin_texts
from subtile.geometry import Infeasible, plan
from subtile.toolchain import build_code_object, listing
from subtile.verify import verify_kernel
from tests.codegen.extensions.projects import run, verifies
from tests.geometry.drawn import TAG_TEMPLATES, random_geometry
from tests.kernels import solution

ROOT = Path(__file__).parents[3]
KINDS = ("load", "lds_read", "lds_write", "barrier", "multiply")


@pytest.fixture
def project(tmp_path):
    return shutil.copytree(ROOT / "examples/own_tag", tmp_path / "p", ignore=shutil.ignore_patterns("out"))


def test_the_example_verifies_and_only_its_tagged_kernel_uses_its_templates(project, capsys):
    assert main(["build", "-j1", "-C", str(project)]) == 0
    assert "warning" not in "".join(capsys.readouterr())
    assert verifies(capsys, project, kernels=4)
    stock, own = (run(capsys, project, "show", name, "--target", "gfx950") for name in ("*2x1", "*once"))
    assert not re.search(r"s_setprio| nt\b", stock)
    assert all(" nt" in line for line in own.splitlines() if re.search("buffer_store|urgent A", line))
    assert re.search(r"s_setprio 3[^\0]*nt lds", own)

    shutil.copy(project / "templates/store/once.s.j2", project / "templates/store/spare.s.j2")
    for only, warns in (((), True), (("--target", "gfx950"), False)):
        assert main(["build", "-j1", "-C", str(project), *only]) == 0
        assert ("a spec must name it as a tag" in capsys.readouterr().err) == warns

    (project / "templates/store/once.s.j2").rename(project / "templates/store/twice.s.j2")
    assert "there is no template store/once.s.j2" in run(capsys, project, "build", "-j1", status=1)


def reordered(kernel, template):
    return Generator(builtin_texts() | TAG_TEMPLATES | {"loop/iteration.s.j2": template}, {}).render(kernel)


def assert_verifies(kernel, assemblies):
    code_object = build_code_object(listing(assemblies, kernel.target), kernel.target)
    verdict = verify_kernel(plan(kernel).info, code_object)
    assert verdict.passed, f"{kernel.name} on {kernel.target}: {verdict.message}"


def taking(*calls):
    lines = "".join(f"{{{{ take({call}) }}}}\n" for call in calls)
    return f"{{% call(take) reorder(iteration) %}}\n{lines}{{% endcall %}}"


def test_the_manuals_order_puts_multiplies_in_clusters_of_high_priority():
    blocks = re.findall(r"(?s)```jinja\n(.*?)```", (ROOT / "docs/extending.md").read_text())
    [template] = [block for block in blocks if "reorder(" in block]
    kernel = solution("gfx950 bf16 bf16 TN 64x64x64 2x2", lds_buffers=2)
    assemblies = reordered(kernel, template)
    loop = assemblies[0].code.partition(".Lmain_loop:")[2].partition("s_cbranch")[0]
    kinds = [kind for kind, _ in groupby(re.findall(r"v_mfma|buffer_load|s_setprio .", loop))]
    assert kinds == ["s_setprio 1", "v_mfma", "s_setprio 0", "buffer_load"]
    assert_verifies(kernel, assemblies)


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, 40))])
def test_any_order_that_a_template_can_ask_for_verifies(seed):
    draw = random.Random(seed)
    for kernel in map(random_geometry, range(100 * seed, 100 * seed + 100)):
        try:
            if plan(kernel).pipeline:
                break
        except Infeasible:
            pass
    calls = (f'"{draw.choice(KINDS)}", {draw.choice([1, 2, 3, 8, 100])}' for _ in range(draw.randint(1, 12)))
    assert_verifies(kernel, reordered(kernel, taking(*calls)))


@pytest.mark.parametrize(("call", "words"), [('"mfma"', "knows multiply, load"), ('"load", -1', "no count")])
def test_a_wrong_call_of_take_names_its_line(call, words):
    with pytest.raises(SubtileError, match=rf"loop/iteration.s.j2:2: .*{words}"):
        reordered(solution("gfx950 bf16 f32 TN 32x32x64 1x1"), taking(call))
