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
from tests.assurance.llvm_oracle import statements
from tests.assurance.subjects import NEWER_TARGETS, random_solutions, shipped_solutions
from tests.kernels import generator
from tests.toolchain.cdna5_guide import fields_of
from tests.toolchain.test_toolchain import SYSTEM_LLVM, kernel, needs_system_llvm, short_cut

FP4 = "matrix_a_fmt:MATRIX_FMT_FP4 matrix_b_fmt:MATRIX_FMT_FP4"
E4M3 = "matrix_a_scale_fmt:MATRIX_SCALE_FMT_E4M3 matrix_b_scale_fmt:MATRIX_SCALE_FMT_E4M3"
METADATA = kernel("k", "").metadata | {".wavefront_size": 32}
FACTORS = "v[16:31], v[32:39]"

# Those with a fixed field, as the disassembler spells them.
FORMS = [
    "tensor_load_to_lds s[8:11], s[16:23]",
    "tensor_store_from_lds s[8:11], s[16:23], s[24:27], s[28:31]",
    f"v_wmma_scale_f32_16x16x128_f8f6f4 v[0:7], {FACTORS}, v[0:7], v40, v42 matrix_b_fmt:MATRIX_FMT_FP4",
    f"v_wmma_scale16_f32_16x16x128_f8f6f4 v[0:7], v[16:23], v[32:39], 0, v[40:41], v[42:43] {FP4} {E4M3}",
    f"v_wmma_scale_f32_32x16x128_f4 v[0:15], {FACTORS}, v[0:15], v40, v42 matrix_b_scale:MATRIX_SCALE_ROW1",
]


def assembly(code):
    return Assembly("k", (code,), {"next_free_vgpr": 1024, "next_free_sgpr": 32}, METADATA)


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


def assert_fields_are_the_guides(line, code):
    assert {bits: field(code, *bits) for bits in fields_of(line)} == fields_of(line), line
    if line.startswith("v_wmma_scale"):
        assert field(code, 58, 50) in (0x100, 0x80)  # the second is LLVM 23's


@pytest.mark.parametrize("line", FORMS, ids=lambda line: line.split()[0])
def test_fixed_fields_are_filled_and_any_filling_decodes(line):
    code = encoded(line)
    assert_fields_are_the_guides(line, code)
    bits, fillings = ((58, 50), (0x100, 0x80, 0)) if "scale" in line else ((63, 56), (0x7C, 0))
    assert {text_of(with_field(code, *bits, filling)) for filling in fillings} == {line}


@needs_system_llvm
@pytest.mark.parametrize(
    "solutions",
    [
        pytest.param(lambda: NEWER_TARGETS[-3:-1], id="some"),
        pytest.param(
            lambda: random_solutions(40, targets=["gfx1250"], f64=True),
            id="random",
            marks=[pytest.mark.slow, pytest.mark.judge],
        ),
        pytest.param(shipped_solutions, id="shipped", marks=pytest.mark.slow),
    ],
)
def test_every_line_that_we_emit_agrees_with_a_second_assembler_and_the_guide(solutions):
    kernels = [
        kernel for each in solutions() if each.target == "gfx1250" for kernel in generator().render(each)
    ]
    lines = sorted(
        {line for each in kernels for line in statements(each.code) if ".L" not in line and line[0] != "."}
    )
    ours, theirs = (
        Encoder(toolchain, "gfx1250") for toolchain in (find_toolchain(), find_toolchain(str(SYSTEM_LLVM)))
    )
    assemblies = [*map(assembly, lines)]
    for line, our, their in zip(
        lines, ours.encode_all(assemblies), theirs.encode_all(assemblies), strict=True
    ):
        assert our.code == their.code, line
        assert_fields_are_the_guides(line, our.code)
    assert {"tensor", "v", "ds", "s"} <= {line.partition("_")[0] for line in lines if fields_of(line)}
    print(f"\n{len(lines)} lines of {len({line.split()[0] for line in lines})} opcodes")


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
        encoded(FORMS[0], toolchain)
