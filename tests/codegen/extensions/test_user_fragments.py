import random
import shutil
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import subtile
from subtile.base.errors import SubtileError
from subtile.codegen.generator import Generator
from subtile.codegen.template_files import builtin_texts
from subtile.contract.solution import FRAGMENT_POINTS
from tests.assurance.llvm_oracle import statements
from tests.assurance.subjects import REPRESENTATIVE, random_solutions, shipped_solutions
from tests.codegen.extensions.projects import run, verifies, with_fragment

ROOT = Path(__file__).parents[3]
EVERYWHERE = tuple((point, "my.py:mine") for point in sorted(FRAGMENT_POINTS))

# It overwrites all that a fragment may, leaves loads in flight and every lane off, and has a label.
UNTIDY = """
def mine(context):
    for register in context.sgprs:
        yield f"s_mov_b32 {register}, 0x7fc07fc0"
    for register in context.vgprs:
        yield f"v_mov_b32 {register}, 0x7fc07fc0"
    yield '''
        ds_bpermute_b32 v[vgprTmp+1], v[vgprTmp], v[vgprTmp]
        s_load_dword s[sgprTmp], s[0:1], 16
        s_cmp_eq_u32 0, 0
        s_cbranch_scc1 over
        s_mov_b64 exec, -1
    over:
        v_cmpx_ne_u32 vcc, v0, v0
    '''
"""


def test_the_example_verifies_and_clamps(tmp_path, capsys):
    project = shutil.copytree(
        ROOT / "examples/clamp", tmp_path / "clamp", ignore=shutil.ignore_patterns("out")
    )
    assert verifies(capsys, project, kernels=2)
    library = subtile.Library.open(project / "out/lib", target="gfx942", device="emulator")
    a, b = np.random.default_rng(0).integers(-2, 3, (2, 20, 9)).astype(ml_dtypes.bfloat16)
    [clamping] = library.solutions
    product = a.astype(np.float32) @ b.astype(np.float32).T
    assert product.min() < 0 < 6 < product.max()
    np.testing.assert_array_equal(library.gemm(a, b.T, solution=clamping.name), product.clip(0, 6))


def test_the_manual_shows_the_example_as_it_is():
    source = (ROOT / "examples/clamp/fragments/clamp.py").read_text()
    assert source[source.index("import") :] in (ROOT / "docs/extending.md").read_text()


@pytest.mark.parametrize("text", ["gfx950 mxfp4 bf16 TN 32x64x256 1x2", "gfx942 f16 f16 NT 32x32x32 2x1"])
def test_an_untidy_fragment_cannot_harm_the_kernel(tmp_path, capsys, text):
    with_fragment(tmp_path, UNTIDY, FRAGMENT_POINTS, text)
    assert verifies(capsys, tmp_path)


def assert_scratch_is_free(solutions):
    """The build refuses a fragment whose scratch registers hold something that the kernel needs."""
    generator = Generator(builtin_texts(), {"my.py": UNTIDY})
    for each in solutions:
        code = "".join(kernel.code for kernel in generator.render(each._replace(fragments=EVERYWHERE)))
        assert all(f".L{point}" in code for point in FRAGMENT_POINTS)


def test_scratch_registers_are_free_at_every_point():
    assert_scratch_is_free(REPRESENTATIVE + random_solutions(15))


@pytest.mark.slow
def test_scratch_registers_are_free_in_shipped_and_random_kernels():
    # Neither f64 nor a kernel that is no GEMM takes an epilogue fragment.
    shipped = [x for x in shipped_solutions() if x.problem.d != "f64" and x.problem.kernel == "gemm"]
    assert_scratch_is_free(random.Random(0).sample(shipped, 300) + random_solutions(200))


def test_a_fragment_placed_where_the_kernel_needs_scc_is_refused():
    templates = builtin_texts()
    branch = "  s_cbranch_scc1 .Lepilogue"
    templates["loop/run.s.j2"] = templates["loop/run.s.j2"].replace(
        branch, '{{ fragment("loop") }}\n' + branch
    )
    with pytest.raises(SubtileError, match=r"my.py:mine overwrites scc, which `s_cbranch_scc1 .Lepilogue`"):
        Generator(templates, {"my.py": UNTIDY}).render(REPRESENTATIVE[0]._replace(fragments=EVERYWHERE))


def test_a_vector_write_that_ends_a_fragment_is_kept_from_the_next_mfma():
    source = 'def mine(context):\n    return f"v_mov_b32 {context.values[0]}, 0"\n'
    mfma = "v_mfma_f32_16x16x4_f32 a[0:3], v0, {{ results.values[0] }}, 0"
    templates = builtin_texts()
    point = '{{ fragment("epilogue", results.values) }}'
    templates["epilogue.s.j2"] = templates["epilogue.s.j2"].replace(point, f"{point}\n{mfma}")
    built = REPRESENTATIVE[0]._replace(fragments=(("epilogue", "my.py:mine"),))
    lines = statements(Generator(templates, {"my.py": source}).render(built)[0].code)
    row = next(row for row, line in enumerate(lines) if line.startswith("v_mfma_f32_16x16x4_f32"))
    assert [line.split()[0] for line in lines[row - 2 : row]] == ["v_mov_b32", "s_nop"]
    assert lines[row - 1] == "s_nop 1"


def test_a_fragment_that_changes_results_without_a_reference_fails_verification(tmp_path, capsys):
    with_fragment(tmp_path, 'def mine(context):\n    return "v_add_f32 v[vgprValue], 1.0, v[vgprValue]"\n')
    assert "elements of D are wrong" in run(capsys, tmp_path, "verify", "-j1", status=1)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("\ndef mine(context:\n", "my.py:2: SyntaxError"),
        ("import no_such_module\n", "my.py:1: ModuleNotFoundError"),
        ("def other(context): ...\n", "my.py:mine: the file has no function `mine`"),
        ("def mine(): ...\n", "my.py:mine: TypeError: mine() takes 0"),
        ("def mine(context):\n    yield 'v_nop'\n    1 / 0\n", "my.py:3: ZeroDivisionError"),
        ("def mine(context):\n    raise SystemExit(0)\n", "my.py:2: SystemExit"),
        ("def mine(context):\n    return mine(context)\n", "my.py:2: RecursionError"),
        ("def mine(context):\n    return context.vgprs[6]\n", "my.py:2: v[2:7] has no registers 6"),
        ("def mine(context):\n    while True: yield 'v_nop'\n", "more than 100000 lines"),
        ("def mine(context):\n    return 'v_nop'\0\n", "my.py"),
    ],
)
def test_a_mistake_in_python_is_placed(tmp_path, capsys, source, message):
    with_fragment(tmp_path, source)
    assert message in run(capsys, tmp_path, "build", "-j1", status=1)


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (None, "it returned None; return assembly text"),
        ([b"v_nop"], "a value of type bytes"),
        ({"v_nop"}, "a value of type set"),
        (["v_nop", "v_mov_b32 v[vgprOops], 0"], "line 2 of what it returned: `v_mov_b32 v[vgprOops], 0`"),
        ("v_mov_b32 v0, 0", "`v_mov_b32 v0, 0` writes v0; a fragment may write only"),
        ("v_swap_b32 v2, v8", "writes v8"),
        ("v_accvgpr_write_b32 a0, 0", "writes a0"),
        ("v_add_co_u32 v2, s[4:5], v2, v2", "writes s4, s5"),
        ("s_mov_b32 m0, 0", "writes m0"),
        ("ds_write_b32 v2, v2", "writes to memory or LDS"),
        ("buffer_load_dword v2, s[44:47], 0 offen lds", "writes to memory or LDS"),
        ("buffer_store_dword v2, v2, s[44:47], 0 offen", "writes to memory or LDS"),
        ("s_barrier", "out of step"),
        ("s_endpgm", "out of step"),
        ("s_branch .Lepilogue", "a label that the fragment does not define"),
        ("s_setreg_b32 hwreg(HW_REG_MODE), s60", "modes are fixed"),
        ("here:\nhere:", "_here is defined twice"),
        ("v_mov_b32 v2, v255", "uses v255, which the kernel does not have"),
        ("v_no_such_opcode v2, v2", "the effects of `v_no_such_opcode` are not known"),
        ("v_add_f32 v2, s0, s1", "// my.py:mine`: "),
        ("v_add_f32 v2, s60, s61", "// my.py:mine`: invalid operand"),
    ],
)
def test_a_mistake_in_what_it_returns_is_named(tmp_path, capsys, result, message):
    with_fragment(tmp_path, f"def mine(context):\n    return {result!r}\n")
    assert message in run(capsys, tmp_path, "build", "-j1", status=1)
