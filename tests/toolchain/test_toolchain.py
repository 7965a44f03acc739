import random
import shutil
import subprocess
from pathlib import Path

import pytest

from subtile.base.errors import SubtileError
from subtile.contract.unit import Assembly
from subtile.toolchain import ToolchainError, build_code_object, find_toolchain, linker, listing
from subtile.toolchain.bundle import is_bundle, unbundle
from subtile.toolchain.elf import Elf
from subtile.toolchain.encoder import Encoder
from tests.support import bundle

SYSTEM_LLVM = Path("/usr/lib/llvm-22")
BUNDLER = SYSTEM_LLVM / "bin/clang-offload-bundler"
needs_system_llvm = pytest.mark.skipif(not BUNDLER.exists(), reason="needs Debian's LLVM 22 with its tools")
LINES = [
    "  s_mov_b32 s0, 0x12345678  // a literal",
    "  s_mov_b32 s0, 0xfffffff7",
    "  v_mul_f32 v1, 0.5, v2",
    "  v_fma_f32 v1, -|v2|, v3, 1.0",
    "  v_mfma_f32_16x16x16_f16 a[0:3], v[0:1], v[2:3], a[0:3]",
    "  ds_read_b128 v[4:7], v0 offset:4096",
    "  s_waitcnt vmcnt(3) & lgkmcnt(0)",
    "  s_cbranch_scc1 .Ltop",
    "  s_branch .Lend  // forward, to .Lend",
    "// only a comment, with µ in it",
    "",
]


def kernel(name, code):
    metadata = {
        ".name": name,
        ".symbol": f"{name}.kd",
        ".kernarg_segment_size": 4,
        ".kernarg_segment_align": 8,
        ".group_segment_fixed_size": 70000,
        ".private_segment_fixed_size": 0,
        ".wavefront_size": 64,
        ".sgpr_count": 8,
        ".vgpr_count": 12,
        ".max_flat_workgroup_size": 256,
        ".args": [{".name": "n", ".size": 4, ".offset": 0, ".value_kind": "by_value"}],
    }
    return Assembly(name, (code,), {"next_free_vgpr": 12, "next_free_sgpr": 8, "accum_offset": 8}, metadata)


def random_kernels(count):
    choose = random.Random(count).choices
    bodies = ("\n".join(choose(LINES, k=5 + 9 * index)) for index in range(count))
    return [kernel(f"k{i}", f".Ltop:\n{body}\n.Lend:\n  s_endpgm") for i, body in enumerate(bodies)]


def short_cut(kernels, target, folder, toolchain=None):
    toolchain = toolchain or find_toolchain()
    linker.link(Encoder(toolchain, target).encode_all(kernels), target, toolchain, folder / "k.co")
    return (folder / "k.co").read_bytes()


@pytest.mark.parametrize("target", ["gfx942", "gfx950"])
@pytest.mark.parametrize("per_object", [7, 256])
def test_short_cut_gives_the_bytes_of_the_plain_route(target, per_object, tmp_path, monkeypatch):
    monkeypatch.setattr(linker, "KERNELS_PER_OBJECT", per_object)
    monkeypatch.setattr(Encoder, "_whole", lambda *_: pytest.fail("the short cut was not taken"))
    kernels = random_kernels(20)
    assert short_cut(kernels, target, tmp_path) == build_code_object(listing(kernels, target), target)


@pytest.mark.parametrize(
    "code",
    [
        ".rept 3\ns_nop 1\n.endr",
        "s_mov_b32 s0, .Lb-.La\n.La:\ns_nop 0\n.Lb:",
        "/* two\ns_nop 1\nlines */ s_nop 2",
        ".La: s_nop 0\ns_branch .La",
    ],
)
def test_lines_that_depend_on_their_neighbours_are_assembled_whole(code, tmp_path):
    kernels = [*random_kernels(2), kernel("odd", code + "\ns_endpgm")]
    assert short_cut(kernels, "gfx950", tmp_path) == build_code_object(listing(kernels, "gfx950"), "gfx950")


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("v_frobnicate v0", ["kernel bad", "v_frobnicate v0", "invalid instruction"]),
        ("s_mov_b32 s0, missing", ["kernel bad", "missing"]),
        ("s_branch .Lnowhere", [".Lnowhere"]),
        (".La:\n.La:", ["kernel bad", "already defined"]),
    ],
)
def test_bad_assembly_is_a_message(code, words, tmp_path):
    with pytest.raises(ToolchainError) as error:
        short_cut([kernel("bad", code)], "gfx950", tmp_path)
    assert all(word in str(error.value) for word in words)


@pytest.mark.parametrize("shape", ["s_branch .Lfar\n{}.Lfar:", ".Lfar:\n{}s_cbranch_scc0 .Lfar"])
def test_a_branch_reaches_exactly_its_range(shape, tmp_path):
    longest = [kernel("long", shape.format("s_nop 0\n" * 32767))]
    assert short_cut(longest, "gfx950", tmp_path) == build_code_object(listing(longest, "gfx950"), "gfx950")
    with pytest.raises(ToolchainError, match=r"kernel long.*\.Lfar.*128 KiB"):
        short_cut([kernel("long", shape.format("s_nop 0\n" * 32768))], "gfx950", tmp_path)


def test_elf_reads_what_llvm_wrote():
    kernels = [kernel("one", "s_endpgm"), kernel("two", "s_nop 3\ns_endpgm")]
    data = build_code_object(listing(kernels, "gfx942"), "gfx942")
    elf = Elf(data)
    assert (elf.target, elf.kernels) == ("gfx942", ["one", "two"])
    assert elf.contents(elf.symbols["two"]).hex() == "030080bf000081bf"
    assert elf.metadata["amdhsa.kernels"] == [k.metadata for k in kernels]
    for damaged in (b"", b"not elf", data[:40], data[:-100]):
        with pytest.raises(SubtileError):
            Elf(damaged)


def test_bundle_round_trip_and_damage():
    objects = {"gfx950": b"b" * 5000, "gfx942": b"a" * 4097}
    data = bundle(objects)
    assert is_bundle(data)
    assert data[4:6] == b"\2\0"
    assert unbundle(data) == objects
    for damaged in (data[:10], data[:-3], data[:16] + bytes(8) + data[24:], b"\x7fELF"):
        with pytest.raises(SubtileError):
            unbundle(damaged)


@needs_system_llvm
def test_clang_reads_our_bundle(tmp_path):
    (tmp_path / "fat").write_bytes(bundle({"gfx942": b"a" * 4097, "gfx950": b"b" * 9}))
    flags = ["-type=o", "-unbundle", "-input=fat", "-output=co", "-targets=hipv4-amdgcn-amd-amdhsa--gfx950"]
    subprocess.run([BUNDLER, *flags], cwd=tmp_path, check=True)
    assert (tmp_path / "co").read_bytes() == b"b" * 9


@needs_system_llvm
@pytest.mark.parametrize("version", [None, "2", "3"])
def test_we_read_clangs_bundles(version, tmp_path):
    (tmp_path / "co").write_bytes(b"code")
    targets = "-targets=host-x86_64-unknown-linux-gnu-,hipv4-amdgcn-amd-amdhsa--gfx950:xnack-"
    flags = ["-type=o", "-input=/dev/null", "-input=co", "-output=fat", targets]
    environment = {"COMPRESSED_BUNDLE_FORMAT_VERSION": version} if version else {}
    subprocess.run(
        [BUNDLER, *flags, *["-compress"] * bool(version)], cwd=tmp_path, env=environment, check=True
    )
    assert unbundle((tmp_path / "fat").read_bytes()) == {"gfx950": b"code"}


@needs_system_llvm
@pytest.mark.parametrize("assembler", ["llvm-mc", "clang"])
def test_an_installed_llvm_gives_the_same_code(assembler, tmp_path, monkeypatch):
    tools = tmp_path / "rocm/lib/llvm/bin"
    tools.mkdir(parents=True)
    for name in (assembler, "ld.lld"):
        (tools / name).symlink_to(shutil.which(name, path=SYSTEM_LLVM / "bin"))
    kernels, wheels = random_kernels(4), find_toolchain()
    ours = Elf(short_cut(kernels, "gfx950", tmp_path, wheels))
    monkeypatch.setenv("SUBTILE_LLVM", str(tmp_path / "rocm"))
    assert find_toolchain().identity != wheels.identity
    theirs = Elf(short_cut(kernels, "gfx950", tmp_path))
    for name in (".text", ".rodata", ".note"):
        assert theirs.contents(theirs.section(name)) == ours.contents(ours.section(name))


def test_a_folder_without_llvm_is_named(tmp_path):
    with pytest.raises(ToolchainError, match="holds no LLVM"):
        find_toolchain(str(tmp_path))


def test_a_disk_that_fills_while_linking_is_named(tmp_path):
    toolchain = find_toolchain()
    (output := tmp_path / "kernels.co").symlink_to("/dev/full")
    with pytest.raises(OSError, match=f"No space left on device: .{tmp_path}"):
        toolchain.link([toolchain.assemble("s_endpgm", "gfx942", tmp_path)], output)
