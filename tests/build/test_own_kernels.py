"""An entry's `source`, `templates` and `label`."""

import json
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest

import subtile
from subtile import emulator
from subtile.base.errors import SubtileError, Unsupported
from subtile.cli import main
from subtile.codegen import builtin_templates
from subtile.index import read_index
from subtile.runtime.cost import CostModel
from subtile.target import TARGETS
from subtile.toolchain import build_code_object
from subtile.toolchain.bundle import unbundle
from subtile.toolchain.elf import Elf
from tests.build.projects import Project, spec
from tests.c_runtime.binding import Failure, call_of
from tests.support import run_graph

EXAMPLE = Path(__file__).parents[2] / "examples/hand_written"
ONE_WAVE = (EXAMPLE / "kernels/one_wave.s").read_text()
LIMITS = "limits: {m_multiple: 16, n_multiple: 16, k_multiple: 16, min_k: 16}"
ARGUMENTS = "arguments: [a, b, d, k, 2 * ld_a, 2 * ld_b, 4 * ld_d]"
OWN = f"a: f16, source: k/x.s, {ARGUMENTS}, grid: [m // 16, n // 16], {LIMITS}"


def line_of(words, text=ONE_WAVE):
    return text[: text.index(words)].count("\n") + 1


def entries(project, target="gfx950"):
    index = read_index(project.out / "lib" / target)
    return {entry.info.solution.label: (entry, index.load_code_object(entry.code_object)) for entry in index}


def machine_code(entry, image):
    """Each kernel's instructions and descriptor, without the distance between them."""
    elf = Elf(image)
    names = [name for name in elf.kernels if name.removesuffix("_reduce").removesuffix("_sums") == entry.name]
    descriptors = (elf.contents(elf.symbols[f"{name}.kd"]) for name in names)
    return [elf.contents(elf.symbols[name]) for name in names], [x[:16] + x[24:] for x in descriptors]


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    folder = shutil.copytree(EXAMPLE, tmp_path_factory.mktemp("own") / "example")
    run_graph(folder, "verify", targets=("gfx950",), kernels=("*one_wave",))
    return folder / "out/lib"


def test_the_example_is_selected_only_within_its_limits_and_where_it_is_faster(example):
    lib = subtile.Library.open(example, "gfx950", device="emulator")
    [own] = (each for each in lib.solutions if each.name.endswith("_one_wave"))
    assert lib.select(32, 48, 16, a="f16", d="f32").name == own.name
    for size in ((33, 48, 16), (32, 47, 16), (32, 48, 24), (32, 48, 0), (4096, 4096, 4096)):
        assert lib.select(*size, a="f16", d="f32").name != own.name
    a, b = (np.random.default_rng(rows).integers(-3, 4, (rows, 16)).astype(np.float16) for rows in (32, 48))
    product, c = a.astype(np.float32) @ b.T, np.ones((32, 48), np.float32, order="F")
    np.testing.assert_array_equal(lib.gemm(a, b.T, c=c, solution=own), product)
    np.testing.assert_array_equal(lib.gemm(a, b.T, c=c, alpha=2, beta=3), 2 * product + 3)
    for beyond, words in (({"alpha": 2}, "alpha = 1"), ({"beta": 1}, "beta = 0")):
        with pytest.raises(Unsupported, match=words):
            lib.gemm(a, b.T, c=c, solution=own, **beyond)


def test_hip_gets_the_examples_grid(example, use_gpu):
    hip, lib = use_gpu(), subtile.Library.open(example, device="hip")
    assert (lib.gemm(np.ones((32, 16), "f2"), np.ones((48, 16), "f2").T) == 16).all()
    assert [list(call["grid"]) for call in hip.calls("hipModuleLaunchKernel")] == [[2, 3, 1]]


def test_c_keeps_to_the_same_limits_and_packs_the_same_arguments(example, runtime):
    with runtime.opened(example) as library:
        gemm = runtime.gemm(library, "a=f16 b=f16 d=f32 layout=TN")
        [launch] = runtime.launch(gemm, call_of(32, 48, 16))
        assert launch.kernel.endswith("_one_wave")
        assert launch.arguments == struct.pack("<3Q4I", 0xA00, 0xB00, 0xD00, 16, 32, 32, 128)
        assert (launch.workgroups, *launch.rows) == (2, 3, 1)
        for beyond in (call_of(32, 47, 16), call_of(32, 48, 16, alpha=2), call_of(32, 48, 16, batch=2)):
            assert not runtime.select(gemm, beyond).solution.endswith(b"_one_wave")
        named = runtime.gemm(library, f"a=f16 b=f16 d=f32 layout=TN solution={launch.kernel}")
        with pytest.raises(Failure, match="beta = 0"):
            runtime.launch(named, call_of(32, 48, 16, beta=1, c=(0xC00, 32, 0)))


def round_trip(folder, target, keys):
    project = Project(folder, {"specs/a.yaml": spec(keys, targets=target)})
    run_graph(folder, "asm")
    [listing] = (project.out / "asm" / target).iterdir()
    both = spec(keys, f"{keys}, source: k.s, label: mine", targets=target)
    project.write({"k.s": listing.read_text(), "specs/a.yaml": both})
    run_graph(folder, "verify", kernels=("*mine",))
    generated, own = (entries(project, target)[label] for label in ("", "mine"))
    assert machine_code(*own) == machine_code(*generated)
    assert own[0].info.resources.occupancy == generated[0].info.resources.occupancy
    return generated[0].info, own[0].info


def test_a_listing_of_two_kernels_comes_back_with_the_same_bytes(tmp_path):
    round_trip(tmp_path, "gfx950", "split_k: 2")


@pytest.mark.slow
@pytest.mark.parametrize("target", {each.arch.name: name for name, each in TARGETS.items()}.values())
@pytest.mark.parametrize(
    "keys",
    [
        "tile: 128x128x64, waves: 2x2",
        "split_k: 3, abi: native, bias: f32",
        "stream_k: true",
        "grouped: experts",
        "tiled_b: true, layout: TN",
        "gradient: true, activation: gelu, aux: f32, bias: f32, bias_gradient: d",
    ],
)
def test_a_listing_comes_back_with_the_same_bytes_and_about_the_same_speed(tmp_path, target, keys):
    planned, replayed = CostModel.of(round_trip(tmp_path, target, keys)).microseconds(4096, 4096, 4096)
    print(f"{replayed / planned:.2f}")
    assert 0.7 < replayed / planned < 1.4


def test_an_edit_of_a_source_or_of_what_it_includes_rebuilds_it_and_changes_its_speed(tmp_path, capsys):
    text = ONE_WAVE.replace(".Lloop:", '.Lloop:\n.include "pause.inc" // .include "/not/read"')
    text = '.amdgcn_target "amdgcn-amd-amdhsa--gfx950:sramecc+:xnack-"\n' + text
    files = {"k/x.s": "\ufeff" + text.replace("\n", "\r\n"), "k/pause.inc": "s_nop 0\n"}
    project = Project(tmp_path, {"specs/a.yaml": spec(OWN, "label: ours"), **files})
    assert len(project.build()) == 2
    assert project.build() == []
    before = entries(project)[""][0]
    project.write({"k/pause.inc": ".rept 100\ns_nop 7\n.endr\n"})
    main(["explain", "-C", str(tmp_path)])
    assert "k/pause.inc changed" in capsys.readouterr().out
    assert project.build() == [before.name]
    assert entries(project)[""][0].info.iteration.alone > 10 * before.info.iteration.alone
    assert before.info.resources[:4] == (64, 16, 0, 0)


def test_a_waiver_holds_wherever_the_kernel_runs_and_is_shown(tmp_path, capsys):
    project = Project(tmp_path, {"specs/a.yaml": spec(OWN), "k/x.s": ONE_WAVE.replace("s_nop 7", "")})
    with pytest.raises(SubtileError, match="hazard"):
        run_graph(tmp_path, "verify")
    project.write(
        {"specs/a.yaml": spec(f"{OWN}, waive: hazard"), "specs/b.yaml": spec(f"{OWN}, waive: hazard", "")}
    )
    main(["verify", "*src*", "--problem", "iterations-1", "-j1", "-C", str(tmp_path)])
    assert "waived hazard" in capsys.readouterr().out
    ones = np.ones((16, 16), np.float16)
    [fat] = (project.out / "fat").glob("b.*")  # which is linked again, from several code objects
    image = unbundle(fat.read_bytes())["gfx950"]
    [name] = (each for each in Elf(image).kernels if "src" in each)
    d, numbers = np.zeros((16, 16), np.float32), map(np.uint32, (16, 32, 32, 64))
    emulator.launch(image, name, (1, 1, 1), (64, 1, 1), [ones, ones, d, *numbers])
    assert (d == 16).all()


def test_a_code_object_goes_in_and_a_kernel_that_is_told_no_strides_gets_dense_matrices(tmp_path):
    keys = OWN.replace("2 * ld_a, 2 * ld_b, 4 * ld_d", "2 * k, 2 * k, 4 * m").replace("x.s", "x.co")
    project = Project(tmp_path, {"specs/a.yaml": spec(keys), "k/x.co": ""})
    (tmp_path / "k/x.co").write_bytes(build_code_object(ONE_WAVE, "gfx950"))
    run_graph(tmp_path, "verify")
    lib, wide = (
        subtile.Library.open(project.out / "lib", "gfx950", device="emulator"),
        np.ones((16, 32), "f2"),
    )
    with pytest.raises(Unsupported, match="takes no other"):
        lib.gemm(wide[:, :16], wide[:, :16].T)
    project.write({"specs/a.yaml": spec(keys, targets="gfx942")})
    with pytest.raises(SubtileError, match=r"a.yaml:4: source: k/x.co is for gfx950, and not for gfx942"):
        project.build()


def test_a_kernel_that_cannot_be_replayed_builds_with_a_warning(tmp_path):
    broken = ONE_WAVE.replace(".Lloop:", ".Lloop:\n.long 0xffffffff")
    Project(tmp_path, {"specs/a.yaml": spec(OWN), "k/x.s": broken})
    assert "ranked last" in run_graph(tmp_path).warnings()[0]


_SECOND = ONE_WAVE.replace("one_wave", "other").replace(".Lloop", ".Lother")
_DESCRIPTOR = line_of(".amdhsa_kernel")


@pytest.mark.parametrize(
    ("keys", "text", "words"),
    [
        (OWN, ONE_WAVE.replace("s_nop 7", "s_nap 7"), f"k/x.s:{line_of('s_nop 7')}: invalid instruction"),
        (OWN, '.amdgcn_target "amdgcn-amd-amdhsa--gfx90a"\n', "k/x.s:1: .amdgcn_target"),
        (OWN, ONE_WAVE + _SECOND, rf"several kernels.*`symbol`: one_wave \(k/x.s:{_DESCRIPTOR}\), other"),
        (f"{OWN}, symbol: third", ONE_WAVE, "symbol: the entry needs a kernel third"),
        (f"{OWN}, waves: 2x1", ONE_WAVE.replace("one_wave", "gemm_f16_f32_TN_16x16x32_w1x1"), "is called"),
        ("source: k/x.s", ONE_WAVE, f"k/x.s:{line_of('.amdhsa_kernarg')}: it takes 40 bytes.*passes 104"),
        (OWN, "s_endpgm\n", "has no kernel"),
        (OWN, ONE_WAVE.replace("s_nop 7", "s_mov_b32 s0, table@rel32@lo"), "refers to table"),
        (OWN, '\n.include "../../x"\n', "k/x.s:2: name the included file"),
        (OWN, '.include "absent.inc"\n', "k/x.s:1: Could not find include"),
        (OWN, "s\0_\0", "nor text in UTF-8"),
        (OWN, ONE_WAVE.replace("one_wave:", "other:"), r"k/x.s:\d+: the code refers to one_wave"),
        (OWN, "\x7fELF", "damaged"),
        ("source: k/absent.s", "", "has no file k/absent.s"),
        ("source: out/asm/x.s", "", "outside out/"),
        ("templates: absent", "", "has no folder absent"),
        ("waive: hazard", "", "needs `source`"),
        ("label: a-b", "", "label: expected a word"),
        (OWN.replace("2 * ld_a", "2 * lda"), "", "`lda` is none of"),
        (OWN.replace("2 * ld_a", "2 * a"), "", "must stand alone"),
        (OWN.replace("m // 16", "m // n"), "", "grid: expected names"),
        (OWN.replace("min_k", "mink"), "", "nearest valid: min_k"),
        (f"{OWN}, bias: f32", "", "need `bias`"),
        (f"{OWN}, split_k: 2", "", "one launch"),
        ("source: k/x.s, arguments: {0: a, 4: b, 16: d}", "", "overlaps"),
    ],
    ids=lambda value: str(len(value)),
)
def test_a_mistake_is_refused_with_its_lines(tmp_path, keys, text, words):
    with pytest.raises(SubtileError, match=f"(?s)specs/a.yaml:4: .*{words}"):
        Project(tmp_path, {"specs/a.yaml": spec(keys), "k/x.s": text}).build()


def test_variants_stand_side_by_side_and_each_rebuilds_alone(tmp_path):
    stock = (builtin_templates() / "kernel.s.j2").read_text()
    variants = "", "label: swap", "source_swap: true, label: x", "templates: templates/fast, label: fast"
    override = "templates/fast/kernel.s.j2"
    project = Project(tmp_path, {"specs/a.yaml": spec(*variants), override: "s_setprio 1\n" + stock})
    assert not run_graph(tmp_path).warnings()
    built = entries(project)
    plain, labelled, fast = (machine_code(*built[label])[0][0] for label in ("", "swap", "fast"))
    assert plain == labelled != fast and plain[268:] == fast[272:]  # after the preloading entry
    assert built["swap"][0].name.endswith("_swap")
    assert built["swap"][0].name != built["x"][0].info.solution._replace(label="").name
    project.write({override: 's_setprio 2\n{% include "kernel.s.j2" %}', "templates/fast/kernal.s.j2": ""})
    graph = run_graph(tmp_path)
    assert [name for _, name in graph.session.built] == [built["fast"][0].name]
    assert [warning.split()[0] for warning in graph.warnings()] == ["templates/fast/kernal.s.j2"]
    project.write({override: "{{ absent.x }}"})
    with pytest.raises(SubtileError, match=f"{override}:1"):
        project.build()


@pytest.mark.slow
def test_hipblaslt_gets_a_source_only_if_it_launches_it_as_ours(tmp_path):
    project = Project(tmp_path, {"specs/a.yaml": spec(""), "k/x.s": ONE_WAVE})
    run_graph(tmp_path, "asm")
    [listing] = (project.out / "asm/gfx950").iterdir()
    kinds = (
        "source: k.s, label: plain",
        "source: k.s, label: limited, limits: {beta: 0}",
        f"{OWN}, label: own",
    )
    project.write({"k.s": listing.read_text(), "specs/a.yaml": spec(*kinds)})
    run_graph(tmp_path, "package")
    folder = project.out / "dist/hipblaslt/rocm-7.2"
    [left_out] = folder.rglob("not-exported.json")
    assert {x["solution"].partition("__")[2] for x in json.loads(left_out.read_text())} == {"limited", "own"}
    assert any(b"__plain" in path.read_bytes() for path in folder.rglob("*.dat"))
