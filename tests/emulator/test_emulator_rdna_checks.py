"""RDNA's counters, split barrier and guards: the least that is enough passes, and less faults."""

import functools

import pytest

from tests.emulator.harness import Variants

SETUP = ";".join(f"v_mov_b32 v{n}, 0" for n in range(10, 42)) + "; s_mov_b32 s12, 0;"
LOAD, LOAD_OTHER = (f"buffer_load_b32 v{n}, v1, s[4:7], s12 offen" for n in (10, 11))
LOW, HIGH = (f"buffer_load_d16{half}_b16 v10, v1, s[4:7], s12 offen" for half in ("", "_hi"))
STORE = "buffer_store_b32 v0, v1, s[8:11], s12 offen"
READS = "ds_store_b32 v1, v0; ds_load_b32 v10, v1; ds_load_b32 v11, v1"
FLAT = "v_mov_b32 v6, s4; v_mov_b32 v7, s5; flat_load_b32 v10, v[6:7]"
SCALAR, USE = "s_load_b32 s20, s[0:1], 0", "v_mov_b32 v20, v10"
WRITE, READ_THEIRS = "ds_store_b32 v1, v0", "v_xor_b32 v12, 128, v1; ds_load_b32 v10, v12"
SIGNAL, WAIT = "s_barrier_signal -1", "s_barrier_wait -1"
EXP, FILL = "v_exp_f32 v10, v11", "v_mov_b32 v30, 0;"
MARK, COMPARE = "v_mov_b32 v20, s12;", "v_cmp_eq_u32 {0}, v0, v1; {{}}; v_cndmask_b32 v20, v0, v1, {0}"


def wmma_chain(width):
    first, second = (f"v[{start}:{start + width - 1}]" for start in (10, 20))
    wmma = "v_wmma_f32_16x16x16_f16"
    return f"{wmma} v[20:27], {first}, {first}, 0; {{}}; {wmma} v[30:37], {first}, {second}, 0"


PERMLANE = (
    "hazard",
    "v_cmpx_eq_u32 v0, v0; {}; v_permlanex16_b32 v20, v0, 0, 0",
    "v_mov_b32 v21, 0",
    "v_nop",
)

# The kind of fault, the code, what is just enough in its gap, and what is not.
CASES = {
    "gfx1100": [
        ("wait", f"{LOAD}; {LOAD_OTHER}; {{}}; {USE}", "s_waitcnt vmcnt(1)", "s_waitcnt vmcnt(2)"),
        ("wait", f"{LOAD}; {STORE}; {{}}; {USE}", "s_waitcnt vmcnt(0)", "s_waitcnt vmcnt(1)"),
        ("wait", f"{LOAD}; {{}}; {USE}", "s_waitcnt_vmcnt null, 0", "s_waitcnt_vscnt null, 0"),
        (
            "wait",
            f"{READS}; {'ds_load_b32 v11, v1;' * 19} {{}}; {USE}",
            *(f"s_waitcnt lgkmcnt({n})" for n in (20, 21)),
        ),
        ("wait", f"{FLAT}; ds_load_b32 v11, v1; s_waitcnt vmcnt(0) lgkmcnt({{}}); {USE}", "1", "2"),
        ("wait", f"{HIGH}; {{}} v1, v10", "ds_store_b16", "ds_store_b16_d16_hi"),
        ("wait", f"{LOAD}; {{}}", LOAD, "v_mov_b32 v10, 0"),
        ("race", f"{WRITE}; {{}}; s_barrier; {READ_THEIRS}", "s_waitcnt lgkmcnt(0)", "s_waitcnt vmcnt(0)"),
        ("hazard", wmma_chain(8), "v_nop", "s_nop 7"),
        PERMLANE,
        ("hazard", f"{EXP}; {{}}; {USE}", "s_waitcnt_depctr 0xfff", "s_waitcnt_depctr 0x1fff"),
        ("hazard", f"{EXP}; {{}} {USE}", FILL * 6, FILL * 5),
        ("hazard", f"{EXP}; {{}} {USE}", "v_exp_f32 v12, v11;" * 2, "v_exp_f32 v12, v11;"),
        ("hazard", f"{EXP}; {{}}; {USE}", WRITE, "s_branch 0"),
        (
            "uncertain",
            "v_mov_b32 v17, {}; v_wmma_f32_16x16x16_f16 v[20:27], v[10:17], v[10:17], 0",
            "1",
            "v0",
        ),
    ],
    "gfx1201": [
        ("wait", f"{LOAD}; {LOAD_OTHER}; s_wait_loadcnt {{}}; {USE}", "1", "2"),
        ("wait", f"{LOAD}; {STORE}; s_wait_loadcnt {{}}; {USE}", "0", "1"),
        ("wait", f"{LOAD}; global_inv scope:SCOPE_SE; s_wait_loadcnt {{}}; {USE}", "1", "2"),
        ("wait", f"{SCALAR}; {READS}; s_wait_dscnt {{}}; {USE}", "1", "2"),
        ("wait", f"{SCALAR}; {{}}; s_mov_b32 s21, s20", "s_wait_kmcnt 0", "s_wait_dscnt 0"),
        ("wait", f"{LOAD}; {LOAD_OTHER}; s_wait_loadcnt_dscnt {{}}; {USE}", "0x102", "0x201"),
        ("wait", f"{READS}; s_wait_storecnt_dscnt {{}}; {USE}", "0x201", "0x102"),
        ("wait", f"{LOAD}; {{}}; {LOAD}", "s_wait_loadcnt 0", "s_wait_loadcnt 1"),
        ("wait", f"{LOW}; {{}}", HIGH, LOW),
        (
            "race",
            f"{WRITE}; {{}}; {WAIT}; {READ_THEIRS}",
            f"s_wait_dscnt 0; {SIGNAL}",
            f"{SIGNAL}; s_wait_dscnt 0",
        ),
        (
            "race",
            f"{WRITE}; s_wait_dscnt 0; {SIGNAL}; {{}}",
            f"{WAIT}; {READ_THEIRS}",
            f"{READ_THEIRS}; {WAIT}",
        ),
        ("hang", f"{{}}; {WAIT}", SIGNAL, "s_nop 0"),
        ("hang", f"{SIGNAL}; {{}}", WAIT, "s_nop 0"),
        ("hang", f"{SIGNAL}; {{}}; {SIGNAL}; {WAIT}", WAIT, "s_nop 0"),
        ("hazard", wmma_chain(4), "v_nop", "s_nop 7"),
        PERMLANE,
        (
            "hazard",
            f"{MARK} s_mov_b32 s13, 1; {{}}; s_mov_b32 s20, s13",
            "s_wait_alu 0xfffe",
            "s_wait_alu 0xf1ff",
        ),
        ("hazard", f"{MARK} s_mov_b32 s13, 1; {{}}; v_mov_b32 v21, s13", LOAD, "s_nop 15"),
        ("hazard", MARK + "s_mov_b32 {0}, 1; s_mov_b32 s20, {0}", "s14", "s13"),
        ("hazard", MARK + COMPARE.format("s13"), "s_wait_alu 0xf1ff", "s_wait_alu 0xfffd"),
        ("hazard", MARK + COMPARE.format("s13"), "s_mov_b32 s20, s12", "s_mov_b32 s20, 0"),
        (
            "hazard",
            ";".join([COMPARE.format("vcc_lo").format("s_nop 0"), COMPARE.format("vcc_lo")]),
            "s_wait_alu 0xfffd",
            "s_wait_alu 0xf1ff",
        ),
        ("uncertain", "s_mov_b32 s12, {};" + LOAD, "3840", "3844"),
    ],
}


@functools.cache
def kernels(target):
    return Variants(
        tuple(SETUP + code.format(gap) for _, code, *gaps in CASES[target] for gap in gaps), target
    )


@pytest.mark.parametrize(
    ("target", "index"), [(target, i) for target in CASES for i in range(len(CASES[target]))]
)
def test_what_is_enough_and_what_is_not(target, index):
    kind, code, enough, too_little = CASES[target][index]
    kernels(target).run(SETUP + code.format(enough), waves=2)
    kernels(target).fault(kind, SETUP + code.format(too_little), waves=2)


def test_rdna3_5_interlocks_transcendentals():
    code = f"{SETUP} {EXP}; {USE}; {STORE}"
    assert Variants((code,), "gfx1151").run(code)[31] == 31


def test_a_message_names_the_architectures_own_wait():
    _, code, _, too_little = CASES["gfx1201"][0]
    assert (
        kernels("gfx1201").fault("wait", SETUP + code.format(too_little)).cause.endswith("s_wait_loadcnt 1")
    )
