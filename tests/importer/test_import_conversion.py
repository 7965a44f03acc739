import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from subtile.base.errors import SubtileError
from subtile.contract.kernel import sizes_preferred_on
from subtile.contract.solution import Solution
from subtile.importer import Inexpressible, convert, features, fit
from subtile.spec import load_spec
from tests.importer import logic_files as files
from tests.importer.logic_files import imported, logic, only, report, solution


@pytest.mark.parametrize("form", ["list", "mapping"])
def test_types_layout_tile_waves_instruction_and_split_k_are_kept(form):
    tensile = solution((128, 64, 32), (4, 1), (32, 32, 8, 1), GlobalSplitU=3)
    loaded, conversion = imported(
        logic([tensile], form=form, DestDataType=files.F32, TransposeB=1, TransposeA=0)
    )
    expected = Solution.of(
        "gfx942", "bf16", "bf16", "f32", "NT", (128, 64, 32), (4, 1), mfma=(32, 32, 8), split_k=3
    )
    assert list(loaded.solutions) == [expected]
    assert (conversion.exact, conversion.approximated) == (1, 0)


@pytest.mark.parametrize("form", ["list", "mapping"])
def test_defaults_fill_in_and_the_tile_is_derived(form):
    defaults = {"DepthU": 64, "MatrixInstruction": [16, 16, 16, 1], "MIWaveGroup": [2, 2], "GlobalSplitU": 4}
    found = only(logic([{"MIWaveTile": [3, 1], "GlobalSplitU": 2}], form=form, defaults=defaults))
    assert (found.tuning.tile, found.tuning.waves, found.tuning.mfma, found.tuning.split_k) == (
        (96, 32, 64),
        (2, 2),
        None,
        2,
    )


def test_a_nine_value_instruction_gives_tile_and_waves():
    found = only(logic([{"DepthU": 32, "MatrixInstruction": [16, 16, 16, 1, 1, 2, 3, 4, 1]}]))
    assert (found.tuning.tile, found.tuning.waves) == ((128, 48, 32), (4, 1))


def test_a_solution_without_a_matrix_instruction_uses_the_vector_alu():
    tensile = {"DepthU": 16, "WorkGroup": [16, 16, 1], "ThreadTile": [4, 2], "MatrixInstruction": []}
    found = only(logic([tensile], DataType=files.F32))
    assert (found.tuning.tile, found.tuning.waves, found.tuning.mfma) == ((64, 32, 16), (2, 2), "none")


@pytest.mark.parametrize(
    ("problem", "types"),
    [
        ({"DataType": files.FP8_BF8_FNUZ, "DestDataType": files.F16}, ("fp8_fnuz", "bf8_fnuz", "f16")),
        ({"DataType": files.F32, "F32XdlMathOp": files.XF32}, ("xf32", "xf32", "f32")),
        (
            {"DataType": files.I8, "DestDataType": files.I32, "ComputeDataType": files.I32},
            ("i8", "i8", "i32"),
        ),
        ({"DataType": files.FP8, "target": "gfx950"}, ("fp8", "fp8", "fp8")),
        (
            {
                "DataType": files.FP4,
                "MXBlockA": 32,
                "MXBlockB": 32,
                "DestDataType": files.F32,
                "target": "gfx950",
            },
            ("mxfp4", "mxfp4", "f32"),
        ),
        (
            {"DataType": files.FP4, "DestDataType": files.F32, "target": "gfx1250", "TransposeA": False}
            | {"MXBlockA": 16, "MXBlockB": 16, "DataTypeMXSA": files.FP8, "DataTypeMXSB": files.FP8},
            ("nvfp4", "nvfp4", "f32"),
        ),
    ],
)
def test_type_codes(problem, types):
    found = only(logic(**problem))
    assert (found.problem.a, found.problem.b, found.problem.d) == types


def test_rows_name_positions_and_merged_solutions_pool_their_sizes():
    solutions = [
        solution(SolutionIndex=2),
        solution((32, 32, 32), SolutionIndex=0),
        solution(SolutionIndex=1, LdsPadA=8),
    ]
    rows = [((1, 2, 1, 3, 9, 9, 9, 9), 0), ((4, 5, 1, 6), 1), ((7, 8, 1, 9), 2)]
    loaded, _ = imported(logic(solutions, rows))
    assert {found.tuning.tile: sizes for found, sizes in loaded.prefer_for.items()} == {
        (64, 32, 32): {(1, 2, 3), (7, 8, 9)},
        (32, 32, 32): {(4, 5, 6)},
    }


@pytest.mark.parametrize(
    ("target", "tensile", "ours", "lost"),
    [
        (
            "gfx942",
            {"WorkGroupMapping": 8, "WorkGroupMappingXCC": 8, "StaggerU": 0, "PreloadKernArgs": 1},
            {},
            0,
        ),
        ("gfx942", {"WorkGroupMapping": 0, "WorkGroupMappingXCC": -1}, {}, 0),
        ("gfx942", {"WorkGroupMapping": 6, "WorkGroupMappingXCC": 4}, {"tile_band": 6, "dies": 4}, 0),
        ("gfx942", {"StaggerU": 4, "StaggerUStride": 512}, {"stagger": 4, "stagger_stride": 512}, 0),
        ("gfx942", {"NonTemporalA": 4, "NonTemporalD": 3}, {"cache_a": "nt", "cache_d": "sc0_sc1"}, 0),
        (
            "gfx90a",
            {"NonTemporalB": 2, "PreloadKernArgs": False},
            {"cache_b": "nt", "preload_arguments": False},
            0,
        ),
        ("gfx1250", {"NonTemporalB": 2, "NonTemporalD": 1}, {"cache_b": "sc1", "cache_d": "sc0"}, 0),
        ("gfx1250", {"NonTemporalA": 2, "NonTemporalB": 6}, {"cache_a": "sc1", "cache_b": "sc1"}, 0),
        ("gfx1100", {"PreloadKernArgs": 0, "WorkGroupMappingXCC": 1}, {}, 0),
        ("gfx942", {"WorkGroupMapping": -8, "NonTemporalC": 9}, {}, 2),
        ("gfx942", {"StaggerU": 8, "StaggerUMapping": 1}, {"stagger": 8}, 1),
    ],
)
def test_the_memory_systems_keys_carry_over(target, tensile, ours, lost):
    plain, without_keys = imported(logic([solution()], target=target))
    loaded, conversion = imported(logic([solution(**tensile)], target=target))
    assert list(loaded.solutions) == [each.with_keys(**ours) for each in plain.solutions] != []
    assert len(conversion.changes - without_keys.changes) == lost


def test_an_unbatched_row_wins_over_a_batched_one_of_the_same_size():
    rows = [((8, 8, 5, 8), 1), ((8, 8, 1, 8), 0), ((9, 9, 5, 9), 1), ((0, 9, 1, 9), 1)]
    loaded, conversion = imported(logic([solution(), solution((32, 32, 32))], rows))
    assert {found.tuning.tile[0]: sizes for found, sizes in loaded.prefer_for.items()} == {
        64: {(8, 8, 8)},
        32: {(9, 9, 9)},
    }
    assert sum("size table rows" in note for note in conversion.notes) == 3


ALL = {"Activation": True, "ActivationType": "hipblaslt_all"}
BIAS = {"UseBias": 1, "BiasDataTypeList": [files.F32, files.BF16]}


@pytest.mark.parametrize(
    ("problem", "keys"),
    [
        (BIAS | ALL, {"bias": "any", "activation": "any"}),
        ({"UseBias": 2, "ActivationType": "relu"}, {"bias": "f32", "bias_axis": "n", "activation": "relu"}),
        (
            BIAS | {"UseBias": 3, "UseScaleAlphaVec": 3},
            {"bias": "any", "bias_axis": "any", "alpha_vector": True},
        ),
        ({"UseScaleAB": "Vector", "UseScaleCD": True}, {"scale": "vector", "scale_cd": True}),
        ({"OutputAmaxD": True, "UseE": True}, {"amax": True, "aux": "bf16"}),
        ({"UseE": True, "DataTypeE": files.F16}, {"aux": "f16"}),
        (BIAS | {"Gradient": True, "BiasSrc": "B"}, {"bias": "any", "bias_gradient": "b"}),
        (
            BIAS | ALL | {"Gradient": True, "UseE": True},
            {"bias": "any", "bias_gradient": "d", "activation": "any", "gradient": True, "aux": "bf16"},
        ),
    ],
)
def test_an_epilogue_becomes_one_kernels_keys(problem, keys):
    assert only(logic(**problem)) == only(logic()).with_keys(**keys)


@pytest.mark.parametrize(
    ("problem", "words"),
    [
        ({"UseScaleAlphaVec": 2}, "dropped the alpha vector along N"),
        ({"UseBias": 1, "BiasDataTypeList": [files.F64]}, "dropped the f64 bias"),
        ({"UseTomorrow": True}, "unknown problem key 'UseTomorrow'"),
    ],
)
def test_an_optional_feature_is_dropped_aloud_and_not_claimed(problem, words):
    assert only(logic(**problem)) == only(logic())
    assert words in report(logic(**problem))


@pytest.mark.parametrize(
    ("problem", "words"),
    [
        *(({key: True}, key) for key in ("Gradient", "Sparse")),
        ({"StridedBatched": False}, "arrays of pointers"),
        ({"DataType": files.COMPLEX_F32}, "complex f32 inputs"),
        ({"DataType": files.FP8_FNUZ, "DataTypeA": files.F16}, "converts"),
        ({"DataType": files.F16, "ComputeDataType": files.F16}, "f16 alpha"),
        ({"DataType": files.I8, "DestDataType": files.BF16, "ComputeDataType": files.I32}, "i32 alpha"),
        ({"DataType": files.FP4, "target": "gfx950"}, "fp4 inputs"),
        ({"DataType": files.FP4, "MXBlockA": 16, "target": "gfx950"}, "block scales"),
        ({"DataType": files.FP8}, "gfx942 has no fp8"),
        ({"Activation": True, "ActivationType": "tanh"}, "tanh"),
        ({"UseScaleAB": "Block"}, "UseScaleAB"),
        ({"target": "gfx906"}, "gfx906"),
        ({"solutions": []}, "no solutions"),
    ],
)
def test_a_different_problem_is_refused_by_name(problem, words):
    with pytest.raises(Inexpressible, match=words):
        imported(logic(**problem))


@pytest.mark.parametrize(
    ("tensile", "change"),
    [
        (solution((256, 256, 256), (2, 2)), "unroll depth changed"),
        (solution((64, 64, 32), (1, 1), (16, 16, 4, 4)), "instruction changed"),
        (solution((512, 512, 32), (1, 1)), "output tile changed"),
        (solution(GlobalSplitU=1000), "split-K dropped"),
        (solution(StreamK=3, GlobalSplitU=0, LocalSplitU=64), "LocalSplitU"),
        (solution(GlobalSplitU=-1), "automatic split-K"),
        (solution(TileProcessingStrategy="DataParallel"), "one workgroup per tile"),
        (solution(StreamK=3, StreamKForceDPOnly=1), "one workgroup per tile"),
        (solution(TileProcessingStrategy="Tomorrow"), "one workgroup per tile"),
        (solution(CustomKernelName="mine"), "custom kernel"),
    ],
)
def test_an_approximation_is_reported(tensile, change):
    _, conversion = imported(logic([tensile]))
    assert (conversion.exact, conversion.approximated) == (0, 1)
    assert change in " ".join(conversion.changes)
    assert "# From 0: " in conversion.spec


@pytest.mark.parametrize(
    ("tensile", "problem", "keys"),
    [
        (solution(StreamK=3, GlobalSplitU=0), {}, {"stream_k": True, "split_k": 1}),
        (solution(TileProcessingStrategy="StreamK", GlobalSplitU=2), {}, {"stream_k": True, "split_k": 1}),
        (solution(TileProcessingStrategy="None", GlobalSplitU=2), {}, {"stream_k": False, "split_k": 2}),
        (solution((32, 32, 128), (1, 1), LocalSplitU=2), {}, {"waves_k": 2}),
        (solution(GlobalSplitU=4), {"GroupedGemm": True}, {"grouped": "problems", "split_k": 1}),
        (solution(), {"DataType": files.F16, "DataTypeA": files.FP8_FNUZ}, {"a": "fp8_fnuz", "b": "f16"}),
        (solution(), {"SwizzleTensorA": True}, {"tiled_a": True}),
    ],
)
def test_schedules_and_operand_formats_are_kept(tensile, problem, keys):
    found = only(logic([tensile], **problem))
    assert {key: found.key(key) for key in keys} == keys


def test_an_unknown_key_is_reported_wherever_it_is_set():
    solutions = [solution(StreamKTomorrow=1, Unset=0, WorkAssignment="StaticGrid")]
    text = logic(solutions, form="mapping", defaults={"ByDefault": 2}, TileOrder=1) + "Novelty: 1\n"
    unknown = [line.split("'")[1] for line in imported(text)[1].report if "unknown" in line]
    assert unknown == ["TileOrder", "ByDefault", "Novelty", "StreamKTomorrow"]


def test_a_feature_is_kept_on_a_target_with_few_registers():
    features = {"UseBias": 1, "UseScaleAlphaVec": 1, "Activation": True, "TransposeA": 0, "TransposeB": 1}
    assert only(
        logic([solution(instruction=(16, 16, 16, 1))], target="gfx1100", **features)
    ).epilogue.alpha_vector


def test_a_faulty_solution_is_left_out_with_its_sizes():
    loaded, conversion = imported(logic([solution(DepthU="deep"), solution()], [((1, 1, 1, 1), 0)]))
    assert list(loaded.prefer_for.values()) == [frozenset()]
    assert "left out 1: DepthU" in conversion.spec
    assert "dropped with their solutions: 1" in conversion.spec


@pytest.mark.parametrize(
    "target", [{"Architecture": "gfx942", "CUCount": 80}, "{Architecture: gfx942, CUCount: 80}"]
)
def test_sizes_tuned_for_a_number_of_compute_units_hold_only_there(target):
    loaded, conversion = imported(logic(rows=[((1, 2, 1, 3), 0)], target=target))
    [sizes] = loaded.prefer_for.values()
    assert (sizes_preferred_on(80, sizes), sizes_preferred_on(304, sizes)) == ([(1, 2, 3)], [])
    assert "80 compute units" in conversion.spec


def test_the_mapping_form_has_its_compute_units_at_the_top():
    text = logic(rows=[((1, 2, 1, 3), 0)], form="mapping") + "CUCount: 38\n"
    assert list(imported(text)[0].prefer_for.values()) == [{(1, 2, 3, 38)}]


@pytest.mark.parametrize(
    "target", ["gfx942:sramecc+:xnack-", "gfx942-xnack+", {"Architecture": "gfx942:xnack-", "IsAPU": 0}]
)
def test_a_target_id_may_have_features(target):
    assert only(logic(target=target)).target == "gfx942"


def test_emulated_tf32_becomes_f32_with_a_note():
    tensile = solution((64, 96, 64), (2, 2), (16, 16, 32, 1), UseF32XEmulation=True)
    text = logic([tensile], target="gfx950", DataType=files.F32, F32XdlMathOp=files.XF32)
    found = only(text)
    assert (found.problem.a, found.problem.b, found.problem.d, found.tuning.tile, found.tuning.waves) == (
        "f32",
        "f32",
        "f32",
        (64, 96, 64),
        (2, 2),
    )
    assert "gfx950 has no xf32, which Tensile emulates: imported as f32" in report(text)


def test_a_row_with_spec_keys_carries_a_feature_or_technique_over(monkeypatch):
    monkeypatch.setitem(
        features.SWITCHES, "UseSwap", features.Feature("a swap", False, {"source_swap": True})
    )
    single = fit.Technique(lambda it: it.local_split_u == 0, "lost", "lost", lambda it: {"lds_buffers": 1})
    monkeypatch.setattr(fit, "TECHNIQUES", [single])
    loaded, conversion = imported(logic([solution(), solution(LocalSplitU=0)], UseSwap=True))
    assert {(found.tuning.source_swap, found.tuning.lds_buffers) for found in loaded.solutions} == {
        (True, None),
        (True, 1),
    }
    assert conversion.exact == 2


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    tile=st.tuples(st.integers(1, 600), st.integers(1, 600), st.integers(1, 600)),
    waves=st.tuples(st.integers(1, 5), st.integers(1, 5)),
    data_type=st.sampled_from([files.F32, files.BF16, files.FP8_FNUZ]),
    transposes=st.tuples(st.booleans(), st.booleans()),
)
def test_any_shape_gives_a_spec_that_loads_or_a_refusal(tile, waves, data_type, transposes):
    text = logic(
        [solution(tile, waves)], DataType=data_type, TransposeA=transposes[0], TransposeB=transposes[1]
    )
    try:
        loaded, conversion = imported(text)
    except Inexpressible as refusal:
        assert "no similar tile" in str(refusal)
    else:
        [found] = loaded.solutions
        assert conversion.approximated or (found.tuning.tile, found.tuning.waves) == (tile, waves)


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("false", "no").replace("true", "yes").encode(),
        lambda text: f"---\n# note\n\n{text}\n\n---\n".encode(),
        lambda text: text.replace("false", "False").replace("gfx942", "GFX942").encode(),
    ],
)
def test_a_file_saved_another_way_gives_the_same_spec(resave):
    text = logic(Gradient=False)
    assert convert(resave(text), "x").spec == convert(text.encode(), "x").spec


def test_anchors_are_followed():
    shared = solution()
    text = logic([shared, shared])
    assert "*id001" in text
    assert imported(text)[1].exact == 2


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "one YAML document"),
        (b"targets: [gfx942]", "not a Tensile logic file"),
        (b"- [1\n", "not valid YAML"),
        (b"\x80\x81", "not UTF-8"),
        (b"[" * 30 + b"]" * 30, "nests at most"),
        (b"[" * 100_000, "nest"),
        (b"&a [*a]", "no complete anchor"),
        (b"{[1]: 2}", "plain keys"),
        (logic(target={"Architecture": "gfx942", "CUCount": -4}).encode(), "CUCount"),
        (logic(DataType=99).encode(), "type code 99"),
        (logic(TransposeA="perhaps").encode(), "ProblemType.TransposeA"),
        (logic(rows=[((1, 1, 1, 1), 7)]).encode(), "names solution 7"),
        (logic(rows=[((1, 1), 0)]).encode(), "ExactLogic.0"),
        (logic(rows=[((1, "x", 1, 1), 0)]).encode(), "ExactLogic.0"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_faulty_file_gets_a_message(data, words):
    with pytest.raises(SubtileError, match=words):
        convert(data, "x")


def test_a_file_name_stays_inside_its_comment():
    spec = convert(logic().encode(), "a\nsolutions: []\u2028b: 1\udc80").spec
    assert len(load_spec(spec.encode(), "x").solutions) == 1


def test_rocm_10s_int4_weights_and_hand_written_kernels():
    described = solution((64, 64, 128), (2, 2), CustomKernel={"name": "k"}, TemporalHint=-1)
    int4 = {"DataTypeA": 24, "ScaleBlockSizesA": [32, 128], "ScaleZeroPointA": True, "FusedA2A": "Disabled"}
    text = logic([described], target="gfx1151", form="mapping", **int4)
    assert (only(text).problem.a, only(text).problem.b) == ("u4", "bf16")
    assert "own order of weights" in report(text) and "unknown" not in report(text)
    assert imported(text)[1].approximated == 1
    with pytest.raises(Inexpressible, match="all-to-all"):
        imported(logic(FusedA2A="A2AGemm"))
