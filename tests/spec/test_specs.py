import contextlib
import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from subtile.contract.operations.own import Own
from subtile.contract.solution import FRAGMENT_POINTS, KEYS, Solution
from subtile.spec import SpecError, json_schema, load_spec
from subtile.spec.loader import SpecReader
from subtile.spec.model import Fragments, SpecEntry
from tests.support import spec_for

SPEC = """\
targets: [gfx950]
defaults: {a: bf16, d: bf16, layout: TN}
solutions:
  - tile: 256x256x64
    waves: 2x2
  - tile: [128x128x64, 96x192x64]
    waves: [2x2, 1x4]
    layout: [TN, NN]
"""
HEAD = "targets: [gfx950]\ndefaults: {a: bf16, d: bf16, layout: TN, tile: 64x64x64, waves: 2x2}\nsolutions:\n"


def load(text, *wanted):
    return load_spec(text if isinstance(text, bytes) else text.encode(), "specs/x.yaml", wanted)


def problems(text):
    with pytest.raises(SpecError) as error:
        load(text)
    return error.value.problems


def test_an_entry_is_the_product_of_its_lists():
    sweep = [
        (t, w, k) for t in ((128, 128, 64), (96, 192, 64)) for w in ((2, 2), (1, 4)) for k in ("TN", "NN")
    ]
    assert set(load(SPEC).solutions) == {
        Solution.of("gfx950", "bf16", "bf16", "bf16", layout, tile, waves)
        for tile, waves, layout in [((256, 256, 64), (2, 2), "TN"), *sweep]
    }


def test_every_parameter_of_a_solution_is_a_key():
    assert set(SpecEntry.model_fields) == set(KEYS) - set(Own.keys) | {
        "prefer_for",
        "compute_units",
        "only_on",
    }
    assert tuple(Fragments.model_fields) == FRAGMENT_POINTS


def test_b_follows_a_instead_of_multiplying_the_sweep():
    solutions = load(HEAD + "- a: [f16, bf16]").solutions
    assert {(s.problem.a, s.problem.b) for s in solutions} == {("f16", "f16"), ("bf16", "bf16")}


def test_a_solution_given_twice_is_one_with_both_preferences():
    loaded = load(
        HEAD + "- prefer_for: [1x2x3, 4x5x6]\n- {prefer_for: 7x8x9, b: bf16, split_k: 1, mfma: auto}"
    )
    assert list(loaded.prefer_for.values()) == [{(1, 2, 3), (4, 5, 6), (7, 8, 9)}]


def test_what_the_hardware_cannot_run_is_dropped_with_its_reason():
    loaded = load(HEAD + "- waves: 2x2\n  tile: [64x64x64, 72x64x64]")
    assert [solution.tuning.tile for solution in loaded.solutions] == [(64, 64, 64)]
    [(name, target, reason)] = loaded.dropped
    assert ("72x64x64" in name, target, reason.line, reason.key) == (True, "gfx950", 5, "tile")


def test_a_type_that_only_one_target_has_is_a_drop():
    loaded = load(HEAD.replace("gfx950", "gfx950, gfx942") + "- {a: fp8, tile: 64x64x128}")
    assert [solution.target for solution in loaded.solutions] == ["gfx950"]
    assert [dropped.target for dropped in loaded.dropped] == ["gfx942"]


def test_an_entry_can_be_for_one_of_the_targets():
    loaded = load(HEAD.replace("gfx950", "gfx950, gfx942") + "- {}\n- {only_on: gfx942, prefer_for: 1x2x3}")
    preferred = {solution.target: sizes for solution, sizes in loaded.prefer_for.items()}
    assert preferred == {"gfx950": set(), "gfx942": {(1, 2, 3)}}


def test_another_targets_file_is_not_validated():
    assert load(HEAD + "- nonsense: 1", "gfx942").solutions == {}


@pytest.mark.parametrize(
    "saved",
    [
        SPEC.replace("\n", "\r\n").encode("utf-8-sig"),
        SPEC.encode("utf-16"),
        SPEC.upper(),
        SPEC.lower(),
        "# a comment\n---\n" + SPEC.replace("\n", "  \n\n") + "---\n",
        SPEC.replace("[gfx950]", "gfx950").replace("256x256x64", '"256 x 256 x 64"'),
        SPEC.replace("defaults: {", "defaults: &base {").replace("    layout:", "    <<: *base\n    layout:"),
    ],
)
def test_a_file_as_people_save_it_reads_the_same(saved):
    assert load(saved).solutions == load(SPEC).solutions


def test_subtile_shapes_and_tags_read_the_same_in_any_case():
    [solution] = load(HEAD + "- {layout: TT, read_a: 2 X 2, read_b: tlu1, store_tag: My_Tag}").solutions
    assert [solution.key(key) for key in ("read_a", "read_b", "store_tag")] == ["2x2", "TLU1", "my_tag"]


@pytest.mark.parametrize(
    ("entry", "key", "words", "nearest"),
    [
        ("tlie: 64x64x64", "tlie", "unknown key", "tile"),
        ("targets: [gfx950]", "targets", "belongs at the top", None),
        ("only_on: gfx942", "only_on", "not among the file's", None),
        ("layout: NN", "layout", "repeated key, first given on line 4", None),
        ("LAYOUT: NN", "layout", "repeated key", None),
        ("split_k: true", "split_k", "integer from 1 to 256, not true", None),
        ("split_k: '2'", "split_k", "integer", "2"),
        ("split_k: 2.0", "split_k", "integer", "2"),
        ("split_k: 010", "split_k", "integer", "10"),
        ("split_k: 0", "split_k", "integer", "1"),
        ("tiled_b: 1", "tiled_b", "true or false", "true"),
        ("tile: 0x10x10", "tile", "each size from 1", None),
        ("waves: 0x10", "waves", "not '0x10'", None),
        ("tile: [64, 64, 64]", "tile", "a list is a sweep", "64x64x64"),
        ("tile: 64*64*64", "tile", "MxNxK", "64x64x64"),
        ("tile: []", "tile", "at least one", None),
        ("tile: [[64x64x64]]", "tile", "not a list", None),
        ("a: fp16", "a", "one of bf16", "f16"),
        ("bias:", "bias", "an empty value", "none"),
        ("activation: off", "activation", "not false", "none"),
        ("read_a: drect", "read_a", "RxK in MMA tiles", "direct"),
        ("store_tag: ../x", "store_tag", "a name", None),
        ("mfma: noen", "mfma", "`none`", "none"),
        ("fragments: {epilogue: ../x.py:f}", "epilogue", "inside the project", None),
        ("fragments: {epilogue: /x.py:f}", "epilogue", "inside the project", None),
        ("fragments: {epilogue: [x.py:f]}", "epilogue", "file.py:function", None),
        ("fragments: {epilog: x.py:f}", "epilog", "unknown key", "epilogue"),
        ("tile: 72x64x64", "tile", "entry on line 4 yields no solution", "64x64x64"),
    ],
)
def test_an_error_gives_line_key_rule_and_nearest_value(entry, key, words, nearest):
    [problem] = problems(f"{HEAD}- layout: TN\n  {entry}\n")
    assert (problem.line, problem.key, problem.nearest) == (5, key, nearest)
    assert words in problem.rule
    assert str(problem).startswith(f"specs/x.yaml:5: {key}: ")


@pytest.mark.parametrize(
    "entry",
    [
        "tile: 4096x4096x4096",
        "tile: 2048x64x64",
        "tile: 64x64x4096",
        "tile: 1000x1000x1000",
        "lds_buffers: 9999",
    ],
)
def test_the_nearest_value_is_accepted(entry):
    [problem] = problems(f"{HEAD}- {entry}")
    assert load(f"{HEAD}- {problem.key}: {problem.nearest}").solutions


def test_every_value_suggested_for_a_dropped_combination_is_accepted():
    sweep = "{tile: [64x64x64, 40x72x48, 512x512x512], waves: [2x2, 3x1], "
    sweep += "lds_buffers: [auto, 9], read_a: [auto, TLU1]}"
    [entry] = SpecReader(f"{HEAD}- {sweep}".encode(), "x").entries.values()
    solutions = {solution.name: solution for solution in entry.solutions()}
    suggested = [drop for drop in load(f"{HEAD}- {sweep}").dropped if drop.reason.nearest]
    assert len({drop.reason.key for drop in suggested}) > 1
    for name, _, reason in suggested:
        [keys] = json.loads(spec_for([solutions[name]]))["solutions"]
        assert load(
            HEAD + "- " + json.dumps(keys | {reason.key: "@"}).replace('"@"', reason.nearest)
        ).solutions


def test_slices_of_an_entry_are_its_solutions():
    [entry] = SpecReader(
        f"{HEAD}- {{split_k: [1, 2, 3], layout: [TN, NN], a: [f16, bf16]}}".encode(), "x"
    ).entries.values()
    assert [part.combinations for part in entry.slices(4)] == [3] * 4
    assert [solution for part in entry.slices(4) for solution in part.solutions()] == list(entry.solutions())


def test_all_errors_come_together():
    found = problems(SPEC + "  - {tile: 72x64x64, waves: 2x2}\n  - {tile: 64x64x64}\n  - {d: f128, e: 1}\n")
    assert [problem[1:3] for problem in found] == [(9, "tile"), (10, "waves"), (11, "d"), (11, "e")]


def test_an_inherited_value_is_blamed_where_it_was_written():
    [problem] = problems(HEAD.replace("64x64x64", "72x64x64") + "- {}")
    assert problem[1:3] == (2, "tile")


def test_fragment_paths_are_normalised():
    loaded = load(HEAD + r"- fragments: {epilogue: '.\my\x.py:f'}")
    assert [solution.fragments for solution in loaded.solutions] == [(("epilogue", "my/x.py:f"),)]


BOMB = "x0: &x0 [1, 1]\n" + "".join(f"x{i + 1}: &x{i + 1} [*x{i}, *x{i}]\n" for i in range(60))
NUMBERS = list(range(1, 200))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "expected a mapping"),
        ("- 1", "expected a mapping"),
        (HEAD, "expected a list"),
        (HEAD + "\t- {}", "not tabs"),
        (HEAD + "- {}\n---\n" + SPEC, "one YAML document"),
        (SPEC.replace("tile: 256", "tile:\xa0256"), "no-break space"),
        (HEAD + "- &me [*me]", "no complete anchor"),
        (HEAD + "- !!python/object:os.system {}", "tags"),
        (SPEC.encode() + b"# caf\xe9 au lait", "not UTF-8"),
        ("[" * 100, "nests at most"),
        (BOMB, "aliases written out"),
        ("#" * (9 << 20), "8 MiB"),
        (HEAD + f"- {{split_k: {NUMBERS}, lds_buffers: {NUMBERS}, subtile_count_a: {NUMBERS}}}", "7,880,599"),
        (
            HEAD + f"- {{split_k: {NUMBERS}, lds_buffers: {NUMBERS}, subtile_count_a: {NUMBERS[:25]}}}",
            "990,025",
        ),
        (HEAD + f"- {{split_k: {NUMBERS}, lds_buffers: {NUMBERS}}}\n" * 26, "brings the file to 1,029,626"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_unreadable_or_oversized_files_are_refused(text, words):
    assert words in problems(text)[-1].rule


VALUES = st.recursive(
    st.sampled_from([None, True, 0, 2, 1.5, "", "none", "auto", "2x2", "16x16x32", "4096x1x1", "TLU1", "i8"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["loop", "a", "<<"]), inner),
    max_leaves=3,
)


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(
    st.dictionaries(st.sampled_from(sorted(SpecEntry.model_fields)), VALUES, max_size=2),
    st.dictionaries(st.sampled_from(["targets", "defaults", "solutions"]), VALUES, max_size=1),
)
def test_any_document_gives_solutions_or_a_spec_error(entry, top):
    defaults = {"a": "f16", "d": "f16", "layout": "NT", "tile": "64x64x64", "waves": "2x2"}
    document = {"targets": ["gfx950"], "defaults": defaults, "solutions": [entry]} | top
    with contextlib.suppress(SpecError):
        assert load(json.dumps(document)).solutions


def test_the_committed_schema_is_current():
    committed = Path(__file__).parents[2] / "specs/spec.schema.json"
    assert json.loads(committed.read_text()) == json_schema(), (
        "copy it from a project that `subtile init` wrote"
    )


def test_a_misspelt_target_hides_no_other_problem():
    text = (
        "targets: [gfx950, gfx908]\nsolutions: [{a: bf16, d: f32, layout: TN, tile: 100x64x64, waves: 2x2}]"
    )
    with pytest.raises(SpecError) as error:
        load_spec(text.encode(), "x.yaml")
    assert [problem.key for problem in error.value.problems] == ["targets", "tile"]


def test_a_sweep_past_the_limit_opens_once_the_file_says_that_it_is_meant():
    counts = list(range(1, 65))
    entry = {"a": "f16", "d": "f16", "layout": "TN", "tile": "64x64x64", "waves": "2x2"} | dict.fromkeys(
        ("split_k", "subtile_count_a", "subtile_count_b"), counts
    )
    text = f"targets: gfx950\nsolutions: [{entry}]\n"
    with pytest.raises(SpecError, match=r"262,144 combinations.*`large_sweeps: true`"):
        SpecReader(text.encode(), "x.yaml")
    reader = SpecReader(f"{text}large_sweeps: true".encode(), "x.yaml")
    assert not reader.problems
    assert reader.entries[0].combinations == 64**3
