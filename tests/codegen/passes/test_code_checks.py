import pytest

from subtile.isa import IsaError, s, v
from subtile.isa.instruction import Clobber, clobber_marks
from subtile.isa.registers import SCC
from tests.codegen.passes.snippets import finished, lines_of

LOW, HIGH = "s_add_u32 s4, s4, s9", "s_addc_u32 s5, s5, 0"


@pytest.mark.parametrize(
    "intruder",
    [
        "s_add_u32 m0, m0, 1024",
        "s_add_i32 m0, s8, 1024",
        "s_add_u32 s10, s10, 1",
        "s_lshl_b32 s10, s10, 1",
        "s_cmp_eq_u32 s10, 0",
    ],
)
def test_nothing_may_set_scc_between_an_add_and_its_carry(intruder):
    with pytest.raises(IsaError, match=f"`{intruder}` overwrites the carry that `{HIGH}` needs"):
        finished(LOW, intruder, "v_nop", HIGH)


@pytest.mark.parametrize(
    "lines",
    [
        [LOW, "s_mov_b32 m0, s8", "s_mul_i32 s10, s10, 3", HIGH],
        [LOW, HIGH, "s_addc_u32 s6, s6, 0"],
        [LOW, HIGH, "s_cmp_ge_u32 s8, s9", HIGH],
    ],
)
def test_sound_carries_pass(lines):
    assert lines_of(*lines) == lines


def test_a_register_that_the_kernel_does_not_declare_is_refused():
    declared = v(0, 8).mask | s(0, 8).mask
    assert finished("v_mov_b32 v7, s7", declared=declared)
    for text, name in (("ds_read_b64 v[8:9], v0", "v8, v9"), ("v_accvgpr_read_b32 v0, a0", "a0")):
        with pytest.raises(IsaError, match=f"uses {name}, which the kernel does not have"):
            finished(text, declared=declared)


@pytest.mark.parametrize(
    ("text", "message"),
    [(".La: / v_nop / .La:", "defined twice"), ("s_branch .Lnowhere", "label that is not defined")],
)
def test_labels_are_checked(text, message):
    with pytest.raises(IsaError, match=message):
        finished(text)


def clobbering(text, registers):
    begin, end = clobber_marks(Clobber("mine.py:f", registers))
    return begin, text, end


def test_the_kernel_may_not_read_what_a_fragment_overwrote():
    fragment = clobbering("s_cmp_eq_u32 s0, 0", SCC.mask)
    with pytest.raises(IsaError, match=r"mine.py:f overwrites scc, which `s_cselect_b32 s1, 0, 1` needs"):
        finished("s_cmp_eq_u32 s1, 0", *fragment, "s_cselect_b32 s1, 0, 1")
    assert finished(*fragment, "s_cmp_eq_u32 s1, 0 / s_cselect_b32 s1, 0, 1")


def test_that_holds_on_every_path():
    fragment = clobbering("v_mov_b32 v2, 0", v(2).mask)
    with pytest.raises(IsaError, match="overwrites v2"):
        finished(".Ltop: / v_mov_b32 v9, v2", *fragment, "s_cbranch_scc0 .Ltop")
    with pytest.raises(IsaError, match="overwrites v2"):
        finished(*fragment, "s_cbranch_scc0 .Lskip / v_mov_b32 v2, 1 / .Lskip: / v_mov_b32 v9, v2")
    assert finished(".Ltop: / v_mov_b32 v2, 1 / v_mov_b32 v9, v2", *fragment, "s_cbranch_scc0 .Ltop")
