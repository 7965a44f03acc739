"""Scales and biases are fetched before the loops or after them, and arithmetic is packed where it can be."""

import pytest

from subtile.base.errors import SubtileError
from subtile.codegen.epilogue.packing import packed
from subtile.codegen.generator import Generator
from subtile.codegen.template_files import builtin_texts
from subtile.geometry import plan
from subtile.geometry.register_map import ALWAYS, Region
from subtile.isa import parse
from subtile.target import TARGETS
from subtile.toolchain import build_code_object, listing
from subtile.verify import verify_kernel
from tests.kernels import code_of, solution

SCALED = solution("gfx950 fp8 bf16 TN 96x16x128 1x1", scale="vector", bias="bf16", abi="native")


def without(line):
    texts = builtin_texts()
    assert line in texts["kernel.s.j2"]
    return Generator(texts | {"kernel.s.j2": texts["kernel.s.j2"].replace(line, "")}, {})


def loads_before_the_loop(code):
    before, _, after = code.partition(".Lmain_loop:")
    return [
        sum(f"// {name}" in x for x in part.splitlines() if "buffer_load" in x for name in ("scale_", "bias"))
        for part in (before, after)
    ] == [5, 0]


def test_vectors_are_fetched_before_the_loop_or_else_after_it():
    assert loads_before_the_loop(code_of(SCALED))
    late = without("{{ vectors.prefetch() }}").render(SCALED)
    assert not loads_before_the_loop(late[0].code)
    code_object = build_code_object(listing(late, "gfx950"), "gfx950")
    assert verify_kernel(plan(SCALED).info, code_object, only="batches").passed


def test_a_template_that_never_stages_them_is_refused():
    with pytest.raises(SubtileError, match=r"need `vectors.stage\(\)`"):
        without("{{ vectors.stage() }}").render(SCALED)


def test_prefetching_never_costs_a_workgroup_its_place():
    tight = plan(solution("gfx950 f16 f16 TN 16x48x32 1x1", scale="vector", bias="f32", lds_buffers=1))
    assert not tight.prefetched
    region = Region("prefetched", "v", tight.vgprs, tight.epilogue.vectors.registers, ALWAYS)
    assert tight._replace(prefetched=region).occupancy < tight.occupancy


@pytest.mark.parametrize(
    ("low", "high", "joined"),
    [
        ("v_add_f32 v8, v8, v2", "v_add_f32 v9, v9, v3", "v_pk_add_f32 v[8:9], v[8:9], v[2:3]"),
        (
            "v_mul_f32 v8, s4, v8",
            "v_mul_f32 v9, s4, v9",
            "v_pk_mul_f32 v[8:9], s[4:5], v[8:9] op_sel_hi:[0,1]",
        ),
        ("v_add_f32 v9, v9, v3", "v_add_f32 v10, v10, v4", None),  # no aligned pair
        ("v_add_f32 v8, v8, v2", "v_add_f32 v9, v8, v3", None),  # the second needs the first's result
        ("v_mul_f32 v8, 0x40490fdb, v8", "v_mul_f32 v9, 0x40490fdb, v9", None),
        ("v_fma_f32 v8, v8, v3, v4", "v_fma_f32 v9, v9, v3, v4", None),  # gfx950's erratum
    ],
)
def test_two_instructions_are_packed_only_where_that_keeps_their_bits(low, high, joined):
    both = parse(f"{low}\n{high}")
    assert list(map(repr, packed(TARGETS["gfx950"].arch, both))) == ([joined] if joined else [low, high])
    assert list(packed(TARGETS["gfx1201"].arch, both)) == both
