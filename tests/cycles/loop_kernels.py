"""Small hand-made loops, whose timing can be worked out on paper."""

import numpy as np

from subtile import cycles
from subtile.contract.unit import Assembly
from subtile.toolchain import build_code_object, listing

BUFFER_BYTES = 1 << 22

# Loop MFMA efficiency by tile on MI355X, from docs/tcp_bound_tile_model.md in ROCm/gfx950-gluon-tutorials.
GLUON_MEASUREMENTS = {(256, 256): 0.96, (256, 128): 0.83, (128, 128): 0.69, (256, 64): 0.55, (128, 64): 0.47}

# s[4:7] describes the buffer, v0 is the work-item, v1 its lane, v2 = 16 * v0, and v3 = 16 * v1.
_SET_UP = f"""
s_load_dwordx2 s[4:5], s[0:1], 0
s_mov_b32 s6, {BUFFER_BYTES}
s_mov_b32 s7, 0x20000
s_mov_b32 s9, 0
s_mov_b32 m0, 0
v_and_b32 v1, 63, v0
v_lshlrev_b32 v2, 4, v0
v_lshlrev_b32 v3, 4, v1
s_waitcnt lgkmcnt(0)
"""


def mfma(index, target="gfx950"):
    c = f"a[{4 * (index % 16)}:{4 * (index % 16) + 3}]"
    if target == "gfx942":
        return f"v_mfma_f32_16x16x16_bf16 {c}, v[8:9], v[12:13], {c}"
    return f"v_mfma_f32_16x16x32_bf16 {c}, v[8:11], v[12:15], {c}"


def mfmas(count, target="gfx950"):
    return [mfma(index, target) for index in range(count)]


def loop(body, trips=12, label=".Lloop"):
    closing = ["s_sub_u32 s8, s8, 1", "s_cmp_lg_u32 s8, 0", f"s_cbranch_scc1 {label}"]
    return [f"s_mov_b32 s8, {trips}", f"{label}:", *body, *closing]


def record(lines, target="gfx950", waves=4, lds_bytes=65536):
    descriptor = {
        "user_sgpr_kernarg_segment_ptr": 1,
        "kernarg_size": 8,
        "group_segment_fixed_size": lds_bytes,
        "next_free_vgpr": 128,
        "next_free_sgpr": 16,
        "accum_offset": 64,
    }
    metadata = {
        ".name": "k",
        ".symbol": "k.kd",
        ".kernarg_segment_size": 8,
        ".kernarg_segment_align": 8,
        ".group_segment_fixed_size": lds_bytes,
        ".private_segment_fixed_size": 0,
        ".wavefront_size": 64,
        ".sgpr_count": 22,
        ".vgpr_count": 128,
        ".max_flat_workgroup_size": 1024,
        ".args": [{".size": 8, ".offset": 0, ".value_kind": "global_buffer", ".address_space": "global"}],
    }
    clear = [f"v_mov_b32 v{register}, 0" for register in range(8, 24)]
    code = "\n".join([_SET_UP, *clear, *lines, "s_endpgm"])
    code_object = build_code_object(listing([Assembly("k", (code,), descriptor, metadata)], target), target)
    return cycles.record(code_object, "k", (1, 1, 1), (64 * waves, 1, 1), [np.zeros(BUFFER_BYTES, np.uint8)])


def profile(lines, target="gfx950", waves=4, workgroups=1):
    return record(lines, target, waves).profile(workgroups)


def cycles_per_pass(lines, **options):
    main_loop = profile(lines, **options).main_loop
    return main_loop.steady.cycles / main_loop.passes


def gemm_like(mfma_count=128, reads=32, loads=16, *, clumped=False, drain=False, lane_stride=16):
    """A step of a pipelined GEMM in two halves, each with a wait, a barrier and its share of the work."""
    half = []
    work = [[] for _ in range(mfma_count // 2)]
    for index in range(reads // 2):
        work[index * len(work) * 3 // (2 * reads)].append("ds_read_b128 v[24:27], v4")
    for index in range(loads // 2):
        load = ["s_add_u32 s9, s9, 4096", "buffer_load_dwordx4 v2, s[4:7], s9 offen lds"]
        work[index * len(work) * 2 // loads + 1] += load
    if clumped:
        half += [line for slot in work for line in slot] + mfmas(len(work))
    else:
        half += [line for index, slot in enumerate(work) for line in (mfma(index), *slot)]
    wait = f"s_waitcnt vmcnt({0 if drain else min(63, 4 * loads)}) lgkmcnt(0)"
    return [f"v_mul_u32_u24 v4, {lane_stride}, v1", *loop([wait, "s_barrier", *half] * 2)]


def with_traffic_of(tile_m, tile_n):
    """The MFMAs, LDS reads and loads of a 16-bit tile with K = 64 and 2x2 waves, evenly spread."""
    return gemm_like(tile_m * tile_n // 512, (tile_m + tile_n) // 16, (tile_m + tile_n) // 32)
