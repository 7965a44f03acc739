"""The verifier passes real kernels, and fails them once their code or their claims are spoilt."""

import re
from functools import cache

import pytest

import subtile
from subtile.codegen.generator import Generator
from subtile.codegen.template_files import builtin_texts
from subtile.geometry import plan
from subtile.toolchain import build_code_object, listing
from subtile.verify import verify_kernel
from tests.kernels import generator, solution

KERNELS = {
    "plain": solution("gfx950 bf16 f32 TN 32x32x64 2x1", lds_buffers=2),
    "fused": solution("gfx950 fp8 fp8 TN 16x16x128 1x1", bias="f32", activation="gelu", scale="vector"),
    "split": solution("gfx942 f16 f16 NT 32x32x32 1x1", split_k=2),
    "mx": solution("gfx950 mxfp4 f32 TN 32x32x256 1x1", lds_buffers=2),
    "outputs": solution(
        "gfx942 f16 f32 TN 16x16x16 1x1", aux="f16", amax=True, bias="f32", bias_gradient="a"
    ),
    "gate": solution("gfx942 f16 f32 TN 16x16x16 1x1", gate=True, activation="any"),
}


@cache
def source(key):
    return listing(generator().render(KERNELS[key]), KERNELS[key].target)


def verdict(key, pattern=None, replacement=None, *, info=None, **options):
    text = source(key)
    if pattern:
        text, count = re.subn(pattern, replacement, text)
        assert count, f"{pattern} matches nothing, so this test spoils nothing"
    kernel = KERNELS[key]
    return verify_kernel(info or plan(kernel).info, build_code_object(text, kernel.target), **options)


@pytest.mark.parametrize("key", KERNELS)
def test_unspoilt_kernels_pass(key):
    result = verdict(key)
    assert result.passed, result.message
    assert result.problems > 15
    assert result.instructions > 1000


SPOILT = {
    "no stores": ("plain", r"buffer_store_\w+ .*", "s_nop 0"),
    "no waits for loads": ("plain", r"s_waitcnt vmcnt.*", "s_nop 0"),
    "no barriers": ("plain", r"s_barrier", "s_nop 0"),
    "minus zero taken for a factor": ("plain", r"(s_and_b32 s\d+, s\d+), 0x7fffffff", r"\1, -1"),
    "a lost address carry": ("plain", r"s_addc_u32 (s\d+), (s\d+), 0\b", r"s_mov_b32 \1, \2"),
    "32-bit offsets": ("plain", r"s_mul_hi_u32 (s\d+), .*", r"s_mov_b32 \1, 0"),
    "the loop never repeats": ("plain", r"s_cbranch_scc\d \S*main_loop\S*", "s_nop 0"),
    "no narrow stores at edges": ("plain", r"buffer_store_dword .*", "s_nop 0"),
    "no narrow loads in the tail": ("plain", r"buffer_load_u(?:byte|short) (v\d+), .*", r"v_mov_b32 \1, 0"),
    "partial sums stay in one die's cache": ("split", r"(buffer_store.*) sc1", r"\1"),
    "partial sums come from a stale cache": ("split", r"(buffer_load.*) sc1", r"\1"),
    "the count of arrivals is not reset": ("split", r"buffer_atomic_inc", "buffer_atomic_add"),
    "a wrong activation": ("fused", r"v_exp_f32", "v_mov_b32"),
    "no saturation": ("fused", r"v_med3_f32 (v\d+), (v\d+), .*", r"v_mov_b32 \1, \2"),
    "one scale for all of K": ("mx", r"op_sel_hi:\[1,1,0\]", "op_sel_hi:[0,0,0]"),
    "a reducer that drops a part": ("split", r"v_(pk_)?add_f32", r"v_\1mul_f32"),
    "no auxiliary output": ("outputs", r"buffer_store_short .*", "s_nop 0"),
    "the smallest for amax": ("outputs", r"v_max_u32", "v_min_u32"),
    "a synchronizer left dirty": ("outputs", r"buffer_atomic_swap .* offset:0 .*", "s_nop 0"),
    "a bias gradient of one lane": ("outputs", r"ds_bpermute_b32 (v\d+), .*", r"v_mov_b32 \1, 0"),
    "a gate that forgets a half": ("gate", r"v_accvgpr_mov_b32 (a\d+), .*", r"v_accvgpr_write_b32 \1, 0"),
    "a clamp with one bound": ("gate", r"v_cmp_nlt_f32", "v_cmp_o_f32"),
}


@pytest.mark.parametrize("fault", SPOILT)
def test_a_spoilt_kernel_fails(fault):
    assert not verdict(*SPOILT[fault]).passed


def test_a_failure_names_a_problem_that_reproduces_it_and_says_where_d_differs():
    first = verdict(*SPOILT["no narrow stores at edges"])
    again = verdict(*SPOILT["no narrow stores at edges"], only=first.failed_problem)
    assert (again.problems, again.message) == (1, first.message)
    assert re.search(rf"problem {first.failed_problem} \(\d+x\d+x\d+.*rows 32\.\.32", first.message)
    assert re.search(r"D\[0, 32, 0\] is nan, not -?\d+", first.message)


def test_a_carry_lost_only_while_advancing_along_k_is_found():
    tail = source("plain").partition("Tail loop")[2]
    advance = re.search(r"s_addc_u32 .*", tail)
    rest = re.escape(tail[advance.end() :][:400])
    spoilt = verdict("plain", rf"{re.escape(advance[0])}(?={rest})", "s_nop 0")
    assert spoilt.failed_problem == "one-row"


def test_a_limit_that_the_code_does_not_honour_is_found_at_the_far_corner():
    info = plan(KERNELS["plain"]).info
    for span in ("span_a", "span_b", "span_d"):
        limits = info.limits._replace(**{span: getattr(info.limits, span) // 2})
        assert verdict("plain", info=info._replace(limits=limits), only="far-strides").failed_problem


def test_a_store_to_an_input_is_found_even_if_it_changes_nothing():
    rewritten = r"\g<0>\ns_waitcnt vmcnt(0)\nbuffer_store_short \1\ns_waitcnt vmcnt(0)"
    assert "read-only" in verdict("plain", r"buffer_load_ushort (.*)", rewritten).message


def test_an_unknown_problem_lists_the_known():
    with pytest.raises(subtile.SubtileError, match="no problem named 'x'; it has iterations-1"):
        verdict("plain", only="x")


DOUBLING = """
def double(context):
    return [f"v_add_f32 {value}, {value}, {value}" for value in context.values]
"""


@pytest.mark.parametrize(
    ("reference", "passes"), [("", False), ("lambda x: 3 * x", False), ("lambda x: 2 * x", True)]
)
def test_an_epilogue_fragment_is_judged_by_its_reference(reference, passes):
    kernel = solution("gfx950 f16 f32 TN 16x16x32 1x1", fragments=(("epilogue", "f.py:double"),))
    files = {"f.py": DOUBLING + (reference and f"double.reference = {reference}")}
    text = listing(Generator(builtin_texts(), files).render(kernel), kernel.target)
    assert (
        verify_kernel(plan(kernel).info, build_code_object(text, kernel.target), fragments=files).passed
        == passes
    )
