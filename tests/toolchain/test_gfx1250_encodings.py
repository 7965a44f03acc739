"""gfx1250's encodings, against the CDNA5 ISA guide's bit fields and against a second assembler."""

import sys
from pathlib import Path

import pytest

from subtile.contract.unit import Assembly
from subtile.emulator.native import disassembly_guard
from subtile.toolchain import ToolchainError, build_code_object, find_toolchain, listing
from subtile.toolchain.disassembler import Disassembler
from subtile.toolchain.elf import Elf
from subtile.toolchain.encoder import Encoder
from tests.toolchain.test_toolchain import SYSTEM_LLVM, kernel, needs_system_llvm, short_cut

V, NULL = 256, 0x7C
TENSOR = {(31, 26): 0b110100, (63, 56): NULL, (49, 41): 0, (39, 32): 0, (71, 64): 8, (79, 72): 16}
SCALED = {(31, 20): 0b1100_1100_0011, (40, 32): V + 40, (49, 41): V + 42, (15, 13): 0, (95, 88): 0b11001100}
FACTORS = {(71, 64): 0, (104, 96): V + 16, (113, 105): V + 32, (122, 114): V + 0}
FP4 = "matrix_a_fmt:MATRIX_FMT_FP4 matrix_b_fmt:MATRIX_FMT_FP4"
E4M3 = "matrix_a_scale_fmt:MATRIX_SCALE_FMT_E4M3 matrix_b_scale_fmt:MATRIX_SCALE_FMT_E4M3"

# By its highest and lowest bit, what the guide's tables 97, 98, 112 and 114 put in each field.
FORMS = {
    "tensor_load_to_lds s[8:11], s[16:23]": TENSOR | {(21, 14): 196, (87, 80): NULL, (95, 88): NULL},
    "tensor_store_from_lds s[8:11], s[16:23], s[24:27], s[28:31]": (
        TENSOR | {(21, 14): 197, (87, 80): 24, (95, 88): 28}
    ),
    "v_wmma_scale_f32_16x16x128_f8f6f4 v[0:7], v[16:31], v[32:39], v[0:7], v40, v42 "
    "matrix_b_fmt:MATRIX_FMT_FP4 matrix_a_scale:MATRIX_SCALE_ROW1": (
        SCALED | FACTORS | {(19, 16): 5, (11, 11): 1, (59, 59): 0, (87, 80): 0x33, (77, 75): 0, (78, 78): 1}
    ),
    "v_wmma_scale16_f32_16x16x128_f8f6f4 v[0:7], v[16:23], v[32:39], v[0:7], v[40:41], v[42:43] "
    f"{FP4} {E4M3}": (
        SCALED | FACTORS | {(19, 16): 10, (9, 8): 2, (62, 61): 2, (77, 75): 4, (78, 78): 1, (124, 123): 0}
    ),
    "v_wmma_scale_f32_32x16x128_f4 v[0:15], v[16:31], v[32:39], v[0:15], v40, v42 "
    "matrix_b_scale:MATRIX_SCALE_ROW1": SCALED | FACTORS | {(11, 11): 0, (59, 59): 1, (87, 80): 136},
    "global_load_async_to_lds_b128 v3, v5, s[6:7] offset:64": (
        {(31, 24): 0b11101110, (6, 0): 6, (39, 32): 3, (71, 64): 5, (95, 72): 64}
    ),
    "v_wmma_f32_16x16x32_bf16 v[0:7], v[16:23], v[32:39], v[0:7]": (
        {(31, 24): 0b11001100, (23, 16): 98, (7, 0): 0, (40, 32): V + 16, (49, 41): V + 32, (58, 50): V}
    ),
}


def assembly(code):
    metadata = kernel("k", "").metadata | {".wavefront_size": 32}
    return Assembly("k", code, {"next_free_vgpr": 1024, "next_free_sgpr": 32}, metadata)


def encoded(line, toolchain=None):
    return Encoder(toolchain or find_toolchain(), "gfx1250").encode(assembly(line)).code


def field(code, high, low):
    return int.from_bytes(code, "little") >> low & (1 << high - low + 1) - 1


def with_field(code, high, low, value):
    bits = int.from_bytes(code, "little") ^ (field(code, high, low) ^ value) << low
    return bits.to_bytes(len(code), "little")


def text_of(code):
    decoded = Disassembler("gfx1250", False, disassembly_guard()).decode(code)
    return decoded and decoded[1]


@pytest.mark.parametrize("line", FORMS, ids=lambda line: line.split()[0])
def test_fields_are_the_guides(line):
    code = encoded(line)
    assert {bits: field(code, *bits) for bits in FORMS[line]} == FORMS[line]
    assert text_of(code) == line
    if "scale" in line:
        assert field(code, 58, 50) in (0x100, 0x80)  # the second is LLVM 23's
        assert [text_of(with_field(code, 58, 50, filling)) for filling in (0x100, 0x80, 0)] == [line] * 3


@needs_system_llvm
def test_a_second_assembler_links_the_same_kernel(tmp_path):
    kernels = [assembly("\n".join([*FORMS, "s_endpgm"]))]
    ours = Elf(short_cut(kernels, "gfx1250", tmp_path))
    theirs = Elf(build_code_object(listing(kernels, "gfx1250"), "gfx1250", find_toolchain(str(SYSTEM_LLVM))))
    assert ours.target == "gfx1250"
    assert all(ours.contents(ours.symbols[x]) == theirs.contents(theirs.symbols[x]) for x in ("k", "k.kd"))


@needs_system_llvm
def test_an_assembler_that_mis_encodes_is_refused(tmp_path):
    wrong = tmp_path / "llvm-mc"
    wrong.write_text(
        f"#!{sys.executable}\nimport pathlib, subprocess, sys\n"
        f"subprocess.run(['{SYSTEM_LLVM}/bin/llvm-mc', *sys.argv[1:]])\n"
        "for path in pathlib.Path().glob('probe.o'):\n"
        "    path.write_bytes(path.read_bytes().replace(b'\\xd0\\0\\0\\0\\x7c', b'\\xd0\\0\\0\\0\\0'))\n"
    )
    wrong.chmod(0o755)
    Path(tmp_path, "ld.lld").symlink_to(SYSTEM_LLVM / "bin/ld.lld")
    toolchain = find_toolchain(str(tmp_path))
    assert encoded("s_endpgm", toolchain) == encoded("s_endpgm")
    with pytest.raises(ToolchainError, match="mis-encodes tensor_load_to_lds for gfx1250"):
        encoded(next(iter(FORMS)), toolchain)
