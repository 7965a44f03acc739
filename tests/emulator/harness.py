"""Small hand-written kernels for testing the emulator."""

import functools
from typing import NamedTuple

import numpy as np
import pytest

from subtile.emulator import Fault, launch
from subtile.toolchain import build_code_object

LANE = np.arange(64, dtype=np.uint32)

_PROLOGUE = """
    s_load_dwordx2 s[4:5], s[0:1], 0
    s_load_dwordx2 s[8:9], s[0:1], 8
    s_load_dword s6, s[0:1], 16
    s_load_dword s10, s[0:1], 20
    s_mov_b32 s7, {flags}
    s_mov_b32 s11, {flags}
    v_lshlrev_b32 v1, 2, v0
    v_lshlrev_b32 v2, 4, v0
    v_lshrrev_b32 v3, {lane_bits}, v0
    s_waitcnt lgkmcnt(0)
    v_readfirstlane_b32 s3, v3
    s_nop 7
"""
_ENTRY = "s_mov_b64 s[64:65], 0; v_nop; global_prefetch_b8 v0, s[64:65] scope:SCOPE_SE;"
_WIDE_DESCRIPTOR = "; s_lshl_b32 s12, s{2}, 25; s_or_b32 s{1}, s{1}, s12; s_lshr_b32 s{2}, s{2}, 7"


def wave_size(target):
    return 64 if target.startswith("gfx9") else 32


def prologue(target):
    """Leaves descriptors of the source in s[4:7] and of the result in s[8:11], the wave in s3, the
    work-item in v0, and that times 4 and times 16 in v1 and v2. On CDNA, the workgroup is in s2."""
    if target == "gfx1250":
        common = _PROLOGUE.format(flags=0, lane_bits=5).replace("s_waitcnt lgkmcnt(0)", "s_wait_kmcnt 0")
        return _ENTRY + common + "".join(_WIDE_DESCRIPTOR.format(*range(n, n + 3)) for n in (4, 8))
    flags, lane_bits = (0x20000, 6) if wave_size(target) == 64 else (0x31004000, 5)
    return _PROLOGUE.format(flags=flags, lane_bits=lane_bits)


_DIRECTIVES = {
    "user_sgpr_kernarg_segment_ptr": 1,
    "next_free_vgpr": 256,
    "accum_offset": 128,
    "next_free_sgpr": 96,
    "float_denorm_mode_32": 3,
    "group_segment_fixed_size": 4096,
}


@functools.cache
def build(code, target="gfx950", arguments=((0, 8), (8, 8), (16, 4), (20, 4)), features="", **directives):
    """A code object whose kernel `k` is `code`, with `;` or a new line between instructions."""
    size = max((offset + size for offset, size in arguments), default=0)
    directives = _DIRECTIVES | {"kernarg_size": size} | directives
    if wave_size(target) == 32:
        del directives["accum_offset"]
        directives = {"user_sgpr_count": 15 if target.startswith("gfx11") else 2} | directives
    declared = ", ".join(f"{{.offset: {at}, .size: {size}, .value_kind: by_value}}" for at, size in arguments)
    lines = [
        f'.amdgcn_target "amdgcn-amd-amdhsa--{target}{features}"',
        ".amdhsa_code_object_version 5",
        *(".text", ".globl k", ".p2align 8", ".type k,@function", "k:", *code.split(";"), ".size k, .-k"),
        *(".rodata", ".p2align 6", ".amdhsa_kernel k"),
        *(f".amdhsa_{name} {value}" for name, value in directives.items()),
        *(".end_amdhsa_kernel", ".amdgpu_metadata", "---", "amdhsa.version: [1, 2]", "amdhsa.kernels:"),
        f"  - {{.name: k, .symbol: k.kd, .kernarg_segment_size: {size}, .kernarg_segment_align: 8, "
        ".group_segment_fixed_size: 0, .private_segment_fixed_size: 0, .sgpr_count: 96, "
        f".wavefront_size: {wave_size(target)}, "
        f".vgpr_count: 256, .max_flat_workgroup_size: 512, .args: [{declared}]}}",
        *("...", ".end_amdgpu_metadata", ""),
    ]
    return build_code_object("\n".join(lines), target)


def run(body, source=None, *, result=None, waves=1, limits=None, options=None, **settings):
    """Runs `body` after the prologue, and returns the result array."""
    source = np.arange(1024, dtype=np.uint32) if source is None else source
    result = np.zeros(1024, np.uint32) if result is None else result
    sizes = np.uint32(limits or (source.nbytes, result.nbytes))
    target = settings.get("target", "gfx950")
    code = build(f"{prologue(target)}; {body}; s_endpgm", **settings)
    launch(code, "k", (1, 1, 1), (wave_size(target) * waves, 1, 1), [source, result, *sizes], **options or {})
    return result


def fault(kind, *args, **kwargs):
    """The fault that `run` raises, which must be of that kind."""
    with pytest.raises(Fault) as caught:
        run(*args, **kwargs)
    assert caught.value.kind == kind, str(caught.value)
    return caught.value


def evaluate(cases, inputs, **settings):
    """Runs each case's code with the rows of `inputs` in v10 onward, and returns the registers that it names.

    `cases` are pairs of code and register names. The result has a (register, lane) array for each.
    """
    inputs = np.ascontiguousarray(inputs).view(np.uint32)
    lines, lanes = [], inputs.shape[1]
    for index in range(len(inputs)):
        lines += [
            f"s_mov_b32 s12, {4 * lanes * index}",
            f"buffer_load_dword v{10 + index}, v1, s[4:7], s12 offen",
        ]
    lines.append("s_waitcnt vmcnt(0)")
    ends = [0]
    for code, registers in cases:
        lines += [code, "s_nop 15", "s_nop 7"]
        for index, register in enumerate(registers, ends[-1]):
            if register[0] not in "va" or register.startswith("vcc"):
                lines.append(f"v_mov_b32 v4, {register}")
                register = "v4"
            lines += [
                f"s_mov_b32 s12, {4 * lanes * index}",
                f"buffer_store_dword {register}, v1, s[8:11], s12 offen",
            ]
        ends.append(ends[-1] + len(registers))
    result = run(";".join(lines), inputs, result=np.zeros((ends[-1], lanes), np.uint32), **settings)
    return np.split(result, ends[1:-1])


class Variants(NamedTuple):
    """Many small kernels in one code object, since building one takes far longer than running it."""

    bodies: tuple[str, ...]
    target: str = "gfx950"

    def run(self, body, waves=1, limits=(4096, 4096), **options):
        jumps = [
            f"s_cmp_eq_u32 s13, {index}; s_cbranch_scc1 .Lcase{index}" for index in range(len(self.bodies))
        ]
        cases = [
            f".Lcase{index}: s_nop 7; {text.replace('.L', f'.L{index}_')}; s_endpgm"
            for index, text in enumerate(self.bodies)
        ]
        code = ";".join(["s_load_dword s13, s[0:1], 24", prologue(self.target), *jumps, *cases])
        built = build(code, self.target, ((0, 8), (8, 8), (16, 12)))
        source, result = np.arange(1024, dtype=np.uint32), np.zeros(1024, np.uint32)
        numbers = np.uint32([*limits, self.bodies.index(body)])
        launch(
            built,
            "k",
            (1, 1, 1),
            (wave_size(self.target) * waves, 1, 1),
            [source, result, *numbers],
            **options,
        )
        return result

    def fault(self, kind, body, **options):
        with pytest.raises(Fault) as caught:
            self.run(body, **options)
        assert caught.value.kind == kind, str(caught.value)
        return caught.value
