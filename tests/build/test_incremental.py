"""Each kind of edit rebuilds exactly what depends on it, and gives the bytes of a clean build."""

import os
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

import subtile
from subtile.base.errors import SubtileError
from subtile.build import indexing, jobs, manifest, planning, sources, stages
from subtile.build.explain import explain
from subtile.build.options import Options
from subtile.build.session import Session
from subtile.codegen import builtin_templates
from subtile.contract.launch import launch_plan
from subtile.index import read_index
from subtile.toolchain import build_code_object, listing
from subtile.toolchain.bundle import unbundle
from subtile.toolchain.elf import Elf
from tests.build.projects import NN, SUBTILE, TN, Project, fragment, spec, strided_template
from tests.support import run_graph, spec_for

BOTH = "gfx942, gfx950"
SYSTEM_LLVM = "/usr/lib/llvm-22"


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path / "project", {"specs/one.yaml": spec("layout: [TN, NN]")})
    assert project.build() == [NN.name, TN.name]
    return project


def reasons(project, **options):
    with Session(Options(project=project.folder, **options), read_only=True) as session:
        return {(change.action, change.subject): change.reason for change in explain(session)}


def test_a_second_build_does_nothing(project):
    stamps = project.stamps()
    assert reasons(project) == {}
    assert project.build() == []
    assert project.stamps() == stamps


def test_a_second_build_loads_no_heavy_module(project):
    script = "import sys; from subtile.cli import main; assert not main(['build']); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=project.folder, text=True).split()
    assert {"numpy", "pydantic", "jinja2", "yaml", "fsspec", "tqdm", "doit"}.isdisjoint(loaded)


def test_comments_and_order_in_a_spec_change_nothing(project):
    stamps = project.stamps()
    project.write({"specs/one.yaml": "# reordered\n" + spec("layout: NN", "b: bf16", "split_k: 1")})
    assert project.build() == []
    assert project.stamps() == stamps


def test_an_edit_that_keeps_size_and_time_is_seen(project):
    path = project.folder / "specs/one.yaml"
    status = path.stat()
    path.write_text(spec("layout: [TN, TT]"))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert reasons(project)["remove", f"gfx950/{NN.name}"] == "no spec has it"
    assert project.build() == [TN.with_keys(layout="TT").name]
    assert project.outputs() == project.clean_outputs()


def test_a_preference_rewrites_only_the_index(project):
    stamps = project.stamps()
    project.write({"specs/one.yaml": spec("layout: [TN, NN]", "prefer_for: 8x8x8")})
    assert project.build() == []
    assert [path.name for path, stamp in project.stamps().items() if stamps[path] != stamp] == [
        "subtile.index"
    ]
    assert read_index(project.out / "lib/gfx950").find(TN.name).prefer_for == ((8, 8, 8),)


def test_a_tags_template_regenerates_only_its_kernels(project):
    before, override = project.outputs(), strided_template("s_setprio 1")
    project.write(override)
    generated = {subject: why for (action, subject), why in reasons(project).items() if action == "generate"}
    assert generated == {f"gfx950/{NN.name}": f"{min(override)} changed"}
    assert project.build() == [NN.name]
    assert before != project.outputs() == project.clean_outputs()
    shutil.rmtree(project.folder / "templates")
    assert project.build() == []  # from the cache
    assert project.outputs() == before


def test_an_unchanged_kernel_stops_the_rebuild(project, monkeypatch):
    project.write(strided_template("// only a comment"))
    monkeypatch.setattr("subtile.build.stages.link", lambda *_: pytest.fail("linked again"))
    stamps = project.stamps()
    assert project.build() == [NN.name]
    assert project.stamps() == stamps


@pytest.mark.parametrize("name", ["'mine.j2'", "'mi' ~ 'ne.j2'"])
def test_what_a_template_includes_is_followed(project, name):
    project.write(strided_template(f"{{% include {name} %}}") | {"templates/mine.j2": "s_setprio 1\n"})
    project.build()
    project.write({"templates/mine.j2": "s_setprio 2\n"})
    assert project.build() == [NN.name]
    assert project.outputs() == project.clean_outputs()


def test_a_file_that_no_build_reads_is_pointed_out_with_what_to_do(project, capsys):
    advice = {
        "specs/mine.s": "an entry's `source`",
        "specs/more/two.yaml": "move it up into specs/",
        "templates/Kernel.s": "name it templates/kernel.s.j2",
        "templates/kernal.s.j2": "overrides none of ours",
    }
    project.write(dict.fromkeys([*advice, "templates/README.md"], ""))
    assert project.build() == []
    for line, (name, words) in zip(capsys.readouterr().err.splitlines(), advice.items(), strict=True):
        assert line.startswith(f"warning: {name} ")
        assert words in line


def test_a_template_saved_on_windows_is_the_same_template(project):
    [(name, text)] = strided_template("").items()
    (project.folder / name).parent.mkdir(parents=True)
    (project.folder / name).write_bytes(text[:-1].replace("\n", "\r\n").encode("utf-8-sig"))
    assert project.build() == []


def test_a_fragment_regenerates_only_its_users(project):
    project.write({"specs/two.yaml": spec("fragments: {prologue: my.py:mark}"), "my.py": fragment(1)})
    users = project.build()
    before = project.outputs()
    project.write({"my.py": fragment(2)})
    assert project.build() == users != []
    assert before != project.outputs() == project.clean_outputs()


@pytest.mark.skipif(not Path(SYSTEM_LLVM, "bin/ld.lld").exists(), reason="needs Debian's LLVM 22")
def test_another_toolchain_regenerates_everything(project):
    assert reasons(project, llvm=SYSTEM_LLVM)["generate", f"gfx950/{TN.name}"] == "the toolchain changed"
    assert project.build(llvm=SYSTEM_LLVM) == [NN.name, TN.name]
    assert project.outputs() == project.clean_outputs(llvm=SYSTEM_LLVM)


def test_only_the_generators_own_source_is_in_a_key(project, tmp_path):
    package = Path(subtile.__file__).parent
    shutil.copytree(package, tmp_path / "copy/subtile")
    shutil.copytree(package.parent / "templates", tmp_path / "copy/templates")

    def explain_after_editing(file):
        with (tmp_path / "copy/subtile" / file).open("a") as source:
            source.write("# edited\n")
        return project.command("explain", env=os.environ | {"PYTHONPATH": str(tmp_path / "copy")}).stdout

    assert explain_after_editing("emulator/__init__.py") == "everything is up to date\n"
    assert explain_after_editing("isa/__init__.py").count("the generator changed") == 2


def uncovered(stage, files):
    covered = tuple(f"subtile/{part}" for part in [*sources.STAGES[stage][0].split(), "__init__.py"])
    return {file for file in files if not file.startswith(covered)}


@pytest.mark.parametrize(
    ("stage", "modules"),
    [
        ("planner", "spec.loader index.writer codegen.template_files"),
        ("generator", "codegen.generator toolchain.encoder"),
        ("linker", "toolchain.linker toolchain.bundle"),
        ("indexer", "c_runtime.tables"),
        ("verifier", "verify"),
        ("modeller", "report"),
    ],
)
def test_each_stages_key_covers_all_that_it_imports(stage, modules):
    imports = ", ".join(f"subtile.{module}" for module in modules.split())
    script = f"import sys, {imports}; print(*(m.__file__ for n, m in sys.modules.items() if 'subtile.' in n))"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    top = Path(subtile.__file__).parents[1]
    assert uncovered(stage, (str(Path(path).relative_to(top)) for path in loaded)) == set()


def test_each_stages_key_covers_all_the_code_that_it_runs(tmp_path, monkeypatch):
    """The planner's list must hold what planning calls, and so on. Moving values about is the build's own."""
    top, ran = Path(subtile.__file__).parents[1], defaultdict(set)
    entries = {
        "planner": [(planning, "read_outline"), (planning, "plan_piece"), (manifest, "assign_shards")],
        "generator": [(jobs, "generate_planned")],
        "linker": [(stages, "link"), (stages, "write_bundle")],
        "indexer": [(indexing, "encode")],
        "verifier": [(jobs, "verify")],
        "modeller": [(jobs, "study")],
    }

    def watched(function, files):
        def run(*arguments, **keywords):
            sys.settrace(lambda frame, *_: files.add(frame.f_code.co_filename))
            try:
                return function(*arguments, **keywords)
            finally:
                sys.settrace(None)

        return run

    for stage, functions in entries.items():
        for owner, name in functions:
            monkeypatch.setattr(owner, name, watched(getattr(owner, name), ran[stage]))
    Project(
        tmp_path,
        {"specs/a.yaml": spec("split_k: 2, bias: f32"), "specs/b.yaml": spec("split_k: 2, bias: f32")},
    )
    run_graph(tmp_path, "verify")
    run_graph(tmp_path, "report")
    for stage, files in ran.items():
        ours = {str(Path(file).relative_to(top)) for file in files if file.startswith(f"{top}/subtile/")}
        working = {file for file in ours if not file.startswith("subtile/build/")}
        assert working, stage
        assert uncovered(stage, working) == set(), stage


def test_a_fat_library_follows_the_kernels_that_it_borrows(project):
    project.write({"specs/two.yaml": spec("layout: NN", "d: f16")})
    project.build()
    for edit in (strided_template("s_setprio 1"), {"specs/one.yaml": spec()}):
        project.write(edit)
        project.build()
        assert project.outputs() == project.clean_outputs()


def test_a_solution_in_two_libraries_is_in_both_fat_files_and_once_in_the_index(project):
    project.write({"specs/two.yml": spec()})
    assert project.build() == []
    index = read_index(project.out / "lib/gfx950")
    assert {entry.name: entry.libraries for entry in index} == {TN.name: ("one", "two"), NN.name: ("one",)}
    assert Elf(unbundle((project.out / "fat/two.co").read_bytes())["gfx950"]).kernels == [TN.name]


def test_a_deleted_specs_outputs_go_and_other_files_stay(project):
    project.write({"specs/two.yaml": spec("split_k: 2", targets=BOTH)})
    project.build()
    for target in ("gfx942", "gfx950"):
        index = read_index(project.out / "lib" / target)
        symbols = [name for file in index.code_objects for name in Elf(index.load_code_object(file)).kernels]
        assert sorted(symbols) == sorted(step.kernel for e in index for step in launch_plan(e.info).steps)
    mine = {"lib/gfx942/mine-0123456789abcdef.co": b"mine", "fat/mine.co": b"mine", "lib/gfx942": False}
    project.write({f"out/{name}": "mine" for name, data in mine.items() if data})
    (project.folder / "specs/two.yaml").unlink()
    project.build()
    assert project.outputs() == project.clean_outputs() | mine


def test_one_target_leaves_the_other_alone_and_removes_what_it_makes_stale(tmp_path):
    project = Project(
        tmp_path, {"specs/a.yaml": spec(targets=BOTH), "specs/b.yaml": spec("d: f16", targets=BOTH)}
    )
    project.build()
    stamps = {path: stamp for path, stamp in project.stamps().items() if "gfx950" not in path.parts}
    del stamps[project.out / "fat/a.co"]
    project.write(
        {"specs/a.yaml": spec("d: bf16", targets=BOTH), "specs/c.yaml": spec("x: 1", targets="gfx942")}
    )
    assert project.build(targets=("gfx950",)) == [TN.with_keys(d="bf16").name]
    assert {path: stamp for path, stamp in project.stamps().items() if "gfx950" not in path.parts} == stamps
    (tmp_path / "specs/c.yaml").unlink()
    assert len(project.build()) == 1
    assert project.outputs() == project.clean_outputs()


def test_a_target_with_no_specs_is_named(project):
    with pytest.raises(SubtileError, match="no spec has a solution for gfx942"):
        project.build(targets=("gfx942",))


def test_bytes_do_not_depend_on_seed_folder_jobs_or_clock(tmp_path):
    files = {
        "specs/a.yaml": spec("layout: [TN, NN, NT], a: [f16, bf16]", targets=BOTH),
        "specs/b.yaml": spec(),
    }
    project = Project(tmp_path / "a folder, with ü", files)
    environment = os.environ | {"PYTHONHASHSEED": "7", "TZ": "Asia/Tokyo"}
    subprocess.run([*SUBTILE, "build", "-j", "3", "-C", project.folder], env=environment, check=True)
    assert project.outputs() == project.clean_outputs()


@pytest.mark.parametrize("target", ["gfx942", "gfx950"])
def test_the_build_gives_the_bytes_of_the_plain_route(target, tmp_path, monkeypatch):
    monkeypatch.setattr(jobs.Encoder, "_whole", lambda *_: pytest.fail("the short cut was not taken"))
    entries = ["layout: [TN, NT], bias: f32, activation: gelu", "split_k: 2", "tile: 128x96x64, waves: 2x2"]
    project = Project(tmp_path, {"specs/a.yaml": spec(*entries, targets=target)})
    project.build()
    with Session(Options(project=tmp_path), read_only=True) as session:
        from subtile.codegen.generator import Generator

        generator, [shard] = Generator(*session.manifest.snapshot), session.manifest.shards
    kernels = [assembly for kernel in shard.kernels for assembly in generator.render(kernel.info.solution)]
    plain = build_code_object(listing(kernels, target), target)
    assert [path.read_bytes() for path in project.out.glob("lib/*/*.co")] == [plain]
    assert unbundle((project.out / "fat/a.co").read_bytes()) == {target: plain}


def test_generating_from_a_solution_gives_what_the_build_does(project):
    with Session(Options(project=project.folder), read_only=True) as session:
        [payload], failure = jobs.generate(session.manifest.snapshot, None, [TN])
    [kernel], elf = jobs.unpack(payload), Elf(next(project.out.glob("lib/*/*.co")).read_bytes())
    assert (kernel.code, failure) == (elf.contents(elf.symbols[TN.name]), None)


def test_shards_are_bounded_and_an_edit_moves_few(tmp_path):
    solutions = [
        TN.with_keys(split_k=k, bias=b) for k in range(1, 250) for b in ("none", "f16", "f32", "bf16")
    ]

    def shards(solutions):
        Project(tmp_path, {"specs/a.yaml": spec_for(solutions)})
        with Session(Options(project=tmp_path), read_only=True) as session:
            return {tuple(kernel.name for kernel in shard.kernels) for shard in session.manifest.shards}

    before, after = shards(solutions), shards(solutions[1:])
    assert max(map(len, before)) <= manifest.LARGEST_SHARD
    assert 1 <= len(after - before) <= 3 < len(after)


def test_a_new_key_at_its_default_moves_no_kernel(tmp_path, monkeypatch):
    Project(tmp_path, {"specs/a.yaml": spec(f"split_k: {list(range(1, 250))}")})

    def shards():
        with Session(Options(project=tmp_path, jobs=1), read_only=True) as session:
            return {tuple(shard.names): shard.key for shard in session.manifest.shards}

    before, spelled = shards(), type(TN).__repr__
    monkeypatch.setattr(type(TN), "__repr__", lambda self: f"{spelled(self)[:-1]}, new_key=False)")
    after = shards()
    assert list(before) == list(after)
    assert len({*before.values(), *after.values()}) == 2 * len(before) > 4


def test_two_solutions_with_one_name_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(type(TN), "name", "gemm")
    with pytest.raises(SubtileError, match="two solutions are called gemm"):
        Project(tmp_path, {"specs/a.yaml": spec("d: [f16, f32]")}).build()


def test_twin_targets_share_a_kernel_unless_a_users_template_could_tell_them_apart(tmp_path):
    project = Project(tmp_path, {"specs/a.yaml": spec("layout: NN", targets="gfx1200, gfx1201")})
    assert len(project.build(jobs=1)) == 1
    alone = project.clean_outputs(targets=("gfx1201",))
    files = [name for name in alone if name.startswith("lib/gfx1201/")]
    assert [project.outputs()[name] for name in files] == [alone[name] for name in files] != []
    own = (builtin_templates() / "epilogue.s.j2").read_text()
    project.write({"templates/epilogue.s.j2": "s_setprio {{ 1 + (solution.target == 'gfx1201') }}\n" + own})
    assert len(project.build(jobs=1)) == 2
