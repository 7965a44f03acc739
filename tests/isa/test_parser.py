import struct
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from subtile.codegen.passes.flow import split_blocks
from subtile.codegen.passes.lowering import lower
from subtile.isa import IsaError, parse, v
from subtile.isa.expressions import evaluate
from subtile.isa.parser import ParseError, Parser
from subtile.target import TARGETS
from subtile.toolchain import find_toolchain
from subtile.toolchain.elf import Elf
from tests.kernels import code_of, solution

# Each form that rocisa's items and modifiers print.
ROCISA_STYLE = r"""
/******************************************/
/* Names                                  */
/******************************************/
.set vgprSum, 16
.set vgprPair, vgprSum+2
.set sgprDesc, 0x8
.set accgprTile, 4
.set Stride, 1<<2+1

.macro SCALE_ADD vgprDst:req, vgprSrc:req, factor=2.0, twice=0
    v_fmac_f32 v[\vgprDst+0], \factor, v[\vgprSrc]  // in a macro
.if \twice == 1 && Stride > 4
    v_add_f32 v[\vgprDst], v[\vgprDst], v[\vgprDst]
.elseif \twice
.if 1
    v_nop
.endif
.else
    s_nop 1
.endif
.endm

.align 4
label_Top:  /// a label's comment
SCALE_ADD vgprSum, vgprSum+1
SCALE_ADD vgprSum, 3, 0.10000000000000001, 1
SCALE_ADD vgprSum, 3, -4.0, 2                      // a call's comment
v_pk_mul_f32 v[vgprPair:vgprPair+1], v[vgprSum+0+2:vgprSum+0+2+1], v[0:1] op_sel:[0,1] op_sel_hi:[1, 0]
v_add_f32 v0, -v[vgprSum], abs(v1) clamp mul:2
v_mul_f32 v0, -|v1|, neg(v2)
v_mov_b32 v0, 1.0000000000000001e-05
v_mov_b32 v0, -0x10
v_mov_b32 v0, 010
v_cvt_f32_f16 v0, v1 src0_sel:WORD_1
v_add_f32 v0, v1, v1 row_shr:8 bound_ctrl:0
v_mov_b32 v0, v1 quad_perm:[1,0,3,2]
v_accvgpr_read_b32 v0, acc3
v_mfma_f32_16x16x16_f16 acc[accgprTile:accgprTile+3], v[0:1], v[2:3], acc[0:3]
buffer_load_dwordx2 v[0:1], v2, s[sgprDesc:sgprDesc+3], 0 offen offset:16 sc0 sc1 nt
buffer_load_dword v2, s[sgprDesc:sgprDesc+3], s1 offen offset:Stride*4, lds
global_load_dword v0, v[2:3], off offset:-8
ds_read2_b32 v[0:1], v2 offset0:1 offset1:2
ds_swizzle_b32 v0, v1 offset:swizzle(SWAP, 1)
s_load_dword s0, s[2:3], s1 offset:4
s_waitcnt lgkmcnt(0), vmcnt(Stride)
s_waitcnt vmcnt(1) & lgkmcnt(2)
s_waitcnt 0x4171
v_cmp_lt_f32 s[0:1], /* inside */ v0, v1 ; the other kind of comment
/* over
   two lines */ S_MOV_B64 exec, -1
s_cbranch_scc0 label_Top
.set vgprPair, UNDEF
"""


# What it prints for other targets. `{wait}` is their name for the wait for ALU results.
FOR_EVERY_RDNA = r"""
.set vgprTmp, 2
v_cvt_f16_f32 v[vgprTmp].l, v0
v_cvt_f32_f16 v0, v[vgprTmp+1].h
v_add_f16 v[vgprTmp].h, -v[vgprTmp].l, abs(v1.h)
{wait} depctr_va_vdst(0)
{wait} depctr_va_sdst(1) depctr_va_ssrc(0) depctr_hold_cnt(0) depctr_vm_vsrc(2)
{wait} depctr_va_vcc(0) depctr_sa_sdst(0)
v_cmp_lt_f32 vcc_lo, v0, v1
s_mov_b32 exec_lo vcc_lo
s_and_saveexec_b32 s4, s5
v_add_co_ci_u32 v0, vcc_lo, v1, v2, vcc_lo
v_add_nc_u32 v0, 0x10, v1
ds_load_2addr_b32 v[0:1], v2 offset0:1 offset1:2
buffer_load_d16_hi_b16 v0, v1, s[0:3], null offen offset:2
s_load_b64 s[0:1], s[2:3], 0x8
v_wmma_f32_16x16x16_f16 v[0:7], {inputs}, v[0:7]
"""
ROCISA_BY_TARGET = {
    "gfx90a": "buffer_load_dword v0, v1, s[0:3], 0 offen offset:0, glc slc\ns_mov_b64 exec vcc",
    "gfx942": ROCISA_STYLE,
    "gfx950": "v_cvt_f32_bf16 v0, v1 src0_sel:WORD_1\nv_cvt_scalef32_pk_f16_fp8 v0, v1, 1.0 op_sel:[1,0,0]",
    "gfx1100": FOR_EVERY_RDNA.format(wait="s_waitcnt_depctr", inputs="v[8:15], v[16:23]")
    + "s_waitcnt_vscnt null 0\nbuffer_load_b32 v0, v1, s[0:3], 0 offen offset:0, glc slc dlc",
    "gfx1201": FOR_EVERY_RDNA.format(wait="s_wait_alu", inputs="v[8:11], v[12:15]")
    + "s_wait_loadcnt 0\nglobal_load_b32 v0, v[2:3], off offset:8 th:TH_LOAD_NT scope:SCOPE_DEV",
}


def assembled(text, folder, target="gfx942"):
    elf = Elf(find_toolchain().assemble(text + "\n", target, folder).read_bytes())
    return elf.contents(elf.section(".text"))


def printed(items):
    return "\n".join(item.text for item in items)


@pytest.mark.parametrize("target", ROCISA_BY_TARGET)
def test_rocisas_syntax_means_to_us_what_it_means_to_llvm(tmp_path, target):
    items = parse(ROCISA_BY_TARGET[target])
    if target.startswith("gfx1"):  # the parser gives portable names, which this turns back
        items = lower(split_blocks(items), TARGETS[target].arch)[-1].items
    ours = printed(items)
    assert not any(word in ours for word in (".set", ".macro", ".if", ".align", "vgprSum"))
    assert assembled(ours, tmp_path, target) == assembled(ROCISA_BY_TARGET[target], tmp_path, target)


def test_a_write_of_half_a_register_also_reads_it():
    [convert] = parse("v_cvt_f16_f32 v2.h, v3")
    assert (convert.writes, convert.reads) == (v(2).mask, v(2, 2).mask)


@pytest.mark.parametrize("fields", ["depctr_va_vdst(16)", "depctr_nothing(0)", "depctr_va_vcc(0) more"])
def test_a_wait_that_the_hardware_lacks_is_refused(fields):
    with pytest.raises(IsaError, match=r"counts from 0 to 15|the fields are"):
        parse(f"s_wait_alu {fields}")


def test_a_whole_kernel_survives_parsing():
    code = code_of(solution("gfx950 mxfp4 bf16 TN 64x64x256 2x2", activation="gelu", preload_arguments=False))
    assert printed(parse(code)).split() == code.split()


def test_expressions_agree_with_llvms(tmp_path):
    signs = ["+", "-", "*", "/", "%", "<<", ">>", "|", "&", "^", "==", "!=", "<", ">=", "&&", "||"]
    forms = ("-7 {} 3 {} 2", "0x1F {} (9 {} 1 + 3) - ~1 * !0")
    texts = [form.format(first, second) for form in forms for first in signs for second in signs]
    values = {}
    for text in texts:
        with suppress(IsaError):  # a few divide by zero
            values[text] = evaluate(text, {})
    assert len(values) > 0.95 * len(texts)
    theirs = assembled("\n".join(f".quad {text}" for text in values), tmp_path)
    assert dict(zip(values, struct.unpack(f"<{len(values)}q", theirs), strict=True)) == values


@pytest.mark.parametrize("ending", ["\r\n", "\r", "\n\n"])
def test_line_endings_do_not_matter(ending):
    assert parse(ROCISA_STYLE.replace("\n", ending)) == parse(ROCISA_STYLE)


def test_a_comment_cannot_become_code():
    items = parse("v_nop /* a\ns_endpgm */\nv_nop // b */ s_endpgm \0 s_endpgm")
    assert [line.partition("//")[0].strip() for line in printed(items).split("\n")] == ["v_nop", "", "v_nop"]


def test_a_parser_keeps_symbols_and_macros_and_prefixes_labels():
    parser = Parser({"first": 4}, label_prefix="mine_")
    parser.parse(".set second, first + 1\n.macro SKIP\ns_branch over\\@\nover\\@:\n.endm")
    assert printed(parser.parse("v_mov_b32 v[second], 0\nSKIP\nSKIP")).split("\n") == [
        "  v_mov_b32 v5, 0",
        "  s_branch .Lmine_over0",
        ".Lmine_over0:",
        "  s_branch .Lmine_over1",
        ".Lmine_over1:",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("v_mov_b32 v[vgprX], 0", "no `.set` defines it"),
        ("v_mov_b32 v[3:1], 0", "outside"),
        ("v_mov_b32 v0,, 0", "an operand is missing"),
        ("v_mov_b32 v0 v1", "neither a register nor a whole number"),
        ("v_mov_b32 v0, 1 +", "neither a register nor a whole number"),
        ("v_mov_b32 v0, 1/0", "divides by zero"),
        ("v_mov_b32 v0, 0x10000000000000001", "does not fit"),
        ("v_mov_b32 v0, " + "(" * 400, "at most 200 parts"),
        ("v_mov_b32 v0, " + "1" * 5000, "at most 1000 characters"),
        ("s_branch", "a label has only"),
        ("s_waitcnt vmcnt(0) nonsense", "vmcnt"),
        ("s_waitcnt -1", "16 bits"),
        (".long 0xBF810000", "only .set"),
        ('.include "other.s"', "only .set"),
        (".set nothing", "write `.set name, value`"),
        (".if 1", "no .endif"),
        (".macro M", "no .endm"),
        (".endm", "only .set"),
        ("/* open", "never closed"),
        ("TWO 1", r"takes \(a, b\)"),
        ("TWO 1, 2, 3", r"takes \(a, b\)"),
        ("FOREVER", "nested too deeply"),
        ("D9", "more than 100000 lines"),
    ],
    ids=lambda text: text[:30],
)
def test_a_mistake_is_named_with_its_line(text, message):
    parser = Parser()
    parser.parse(".macro TWO a, b\n.endm\n.macro FOREVER\nFOREVER\n.endm\n.macro D0\n.endm")
    parser.parse("".join(f".macro D{n + 1}\n" + f"D{n}\n" * 9 + ".endm\n" for n in range(9)))
    with pytest.raises(ParseError, match=message) as caught:
        parser.parse(f"v_nop /* one\ntwo */\n{text}")
    assert caught.value.statement.line == 3


WORDS = """v_mov_b32 s_nop s_waitcnt s_branch ds_read_b32 .set .if .else .endif .macro .endm
M v1 v[ s[0:1] offset: x 1 1.5"""


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.lists(st.sampled_from([*WORDS.split(), *"[]():,-|\\ \n\0é²", "/*", "*/", "//", " "]), max_size=12))
def test_any_text_is_parsed_or_refused_cleanly(pieces):
    for text in ("".join(pieces), " ".join(pieces)):
        with suppress(ParseError):
            assert all("\n" not in item.text for item in parse(text))
