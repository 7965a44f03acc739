"""Classic Tensile's logic beside TensileLite's: type codes, layouts, and the items after the size table."""

import pytest
import yaml

from subtile.base.errors import SubtileError
from subtile.importer import Inexpressible
from subtile.importer.dialects import read_types
from subtile.importer.logic import read_logic
from tests.importer import logic_files as files
from tests.importer.logic_files import classic_logic, imported, logic, only, report

FP8, BF8 = "fp8_fnuz", "bf8_fnuz"
ROW = [((1, 2, 1, 3), 0)]


def types(text):
    found = only(text)
    return found.problem.a, found.problem.b, found.problem.d


def sizes(text):
    [found] = imported(text)[0].prefer_for.values()
    return found


@pytest.mark.parametrize(
    ("problem", "expected"),
    [
        ({"DataType": 10, "DestDataType": files.F16}, (FP8, FP8, "f16")),
        ({"DataType": 11, "DestDataType": 11}, (BF8, BF8, BF8)),
        ({"DataType": 12, "DestDataType": 10}, (FP8, BF8, FP8)),
        ({"DataType": 13, "DestDataType": files.F32}, (BF8, FP8, "f32")),
        ({"DataType": files.F32, "F32XdlMathOp": 9}, ("xf32", "xf32", "f32")),
    ],
)
def test_classic_codes_above_8_are_one_lower(problem, expected):
    assert types(classic_logic(**problem)) == expected


def test_an_early_tensilelite_file_still_has_classic_keys():
    assert types(classic_logic(DataType=11, DestDataType=files.F16, Activation=False)) == (FP8, FP8, "f16")


def test_classic_keys_outweigh_the_library_type():
    assert types(logic(DataType=11, DestDataType=files.F16, Fp32toFp8SWClip=True)) == (BF8, BF8, "f16")


def test_codes_that_either_generator_could_have_written_are_refused_with_a_remedy():
    unmarked = {"kind": None, "DataType": 11, "DestDataType": files.F16}
    with pytest.raises(SubtileError, match=f"cannot tell.*{FP8} x {FP8}.*{BF8} x {BF8}.*UseBias.*ZeroPadA"):
        imported(logic(**unmarked))
    assert types(logic(**unmarked, UseBias=0))[0] == FP8
    assert types(logic(**unmarked, ZeroPadA=[]))[0] == BF8


@pytest.mark.parametrize(
    ("problem", "a"),
    [
        ({"DataType": files.BF16}, "bf16"),
        ({"DataType": 14, "DestDataType": files.F32}, BF8),
        ({"DataType": files.F32, "F32XdlMathOp": 9}, "xf32"),
        ({"DataType": files.F32, "F32XdlMathOp": 10}, "xf32"),
    ],
)
def test_codes_with_one_sound_meaning_need_no_other_sign(problem, a):
    assert only(logic(kind=None, **problem)).problem.a == a


@pytest.mark.parametrize(
    ("problem", "words"),
    [
        ({"DataType": 14}, "code 14 is not one of classic"),
        ({"DataType": 0, "F32XdlMathOp": 10}, "F32XdlMathOp"),
    ],
)
def test_a_code_that_contradicts_the_files_keys_is_refused(problem, words):
    with pytest.raises(SubtileError, match=words):
        imported(classic_logic(**problem))


@pytest.mark.parametrize("code", [files.FP8_FNUZ, files.FP8])
def test_both_fp8_codes_mean_the_ocp_format_on_rdna4(code):
    assert read_types(read_logic(logic(target="gfx1201", DataType=code).encode())).stored == ("fp8", "fp8")


def test_a_missing_compute_type_follows_high_precision_accumulate():
    half = {"DataType": files.F16, "ComputeDataType": None}
    assert types(classic_logic(**half)) == ("f16", "f16", "f16")
    with pytest.raises(Inexpressible, match="f16 alpha"):
        imported(classic_logic(**half, HighPrecisionAccumulate=False))


def test_inputs_that_the_kernel_narrows_are_not_taken_for_plain_ones():
    wide = {"DataTypeA": files.F16, "DataTypeB": files.F16, "DestDataType": files.F16}
    with pytest.raises(Inexpressible, match=f"f16 x f16 inputs that the kernel converts to {FP8} x {FP8}"):
        imported(logic(DataType=files.FP8_FNUZ, **wide))


@pytest.mark.parametrize(
    "tail",
    [
        [None],
        [[[-1, [[-1, [[-1, [[-1, 0]]]]]]]]],
        [None, None, "CUEfficiency"],
        [None, None, "DeviceEfficiency", None, "Equality"],
    ],
)
def test_classic_items_after_the_size_table(tail):
    text = classic_logic(rows=ROW, tail=tail)
    assert sizes(text) == {(1, 2, 3)}
    assert ("between them" in report(text)) == ("Equality" not in tail)
    assert ("RangeLogic" in report(text)) == bool(tail[0])


@pytest.mark.parametrize(
    "text",
    [
        classic_logic(DataType=files.F16, Fp16AltImpl=True),
        classic_logic(DataType=files.F16, tail=[None, None, None, "Fp16AltImpl", None, "Fp16AltImplRound"]),
        logic(DataType=files.F16, form="mapping", kind="Matching") + "Fp16AltImpl: true\n",
    ],
    ids=["key", "item", "mapping"],
)
def test_the_alternative_f16_is_another_problem(text):
    with pytest.raises(Inexpressible, match="multiplied as bf16"):
        imported(text)


@pytest.mark.parametrize(
    ("library_type", "library", "expected"),
    [
        ("Matching", {"distance": "Euclidean", "table": [[[1, 2, 1, 3], [0, 1.5]]]}, {(1, 2, 3)}),
        ("DecisionTree", [{"fallback": 0, "trees": []}], set()),
    ],
)
def test_the_classic_mapping_form_has_a_library(library_type, library, expected):
    assert sizes(logic(form="mapping", kind=library_type) + yaml.safe_dump({"Library": library})) == expected


def test_a_problem_without_batches_has_three_sizes_in_a_row():
    assert sizes(classic_logic(rows=[((1, 2, 3), 0)], Batched=False)) == {(1, 2, 3)}


def test_a_contraction_takes_its_layout_from_its_indices():
    def contraction(a, b):
        keys = {"IndexAssignmentsA": a, "IndexAssignmentsB": b, "NumIndicesC": 3}
        return classic_logic(OperationType="TensorContraction", TransposeA=False, TransposeB=True, **keys)

    assert only(contraction([0, 3, 2], [3, 1, 2])).problem.layout == "NN"
    assert only(contraction([3, 0, 2], [1, 3, 2])).problem.layout == "TT"
    with pytest.raises(Inexpressible, match="no matrix product"):
        imported(contraction([2, 0, 3], [3, 1, 2]))


def test_a_gemm_takes_its_layout_from_its_transposes_and_never_guesses():
    assert only(logic(TransposeA=False, IndexAssignmentsA=[3, 0, 2])).problem.layout == "NN"
    assert only(logic(TransposeA=None, TransposeB=None)).problem.layout == "NT"
    with pytest.raises(SubtileError, match="TransposeA is missing"):
        imported(logic(TransposeA=None, IndexAssignmentsA=[3, 0, 2]))


@pytest.mark.parametrize(("work_group", "waves"), [([64, 4, 1], (1, 4)), ([128, 2, 1], (2, 2))])
def test_an_early_solution_has_its_waves_in_its_work_group(work_group, waves):
    tensile = files.solution((128, 128, 32), (), (32, 32, 4, 2), WorkGroup=work_group)
    del tensile["MIWaveGroup"]
    assert only(classic_logic([tensile])).tuning.waves == waves


def test_a_list_in_quotes_is_a_list():
    tensile = files.solution((128, 32, 32), (), (32, 32, 8, 1), MIWaveGroup="[4, 1]")
    assert only(classic_logic([tensile])).tuning.waves == (4, 1)


def test_a_file_from_before_architectures_had_names_is_refused_as_such():
    with pytest.raises(SubtileError, match="names no architecture: Tensile 3"):
        imported("[{MinimumRequiredVersion: 3.0.0}, Fiji, [R9 Nano], {OperationType: GEMM}, [], [], [], []]")
