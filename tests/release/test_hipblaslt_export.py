import json
import random
import struct
from dataclasses import replace

import msgpack
import pytest

from subtile.contract import signature
from subtile.contract.abi import _KNOWN_TO_HIPBLASLT, _unknown_to, abi_of
from subtile.contract.kernel import SIZE_LIMIT, largest_ld
from subtile.contract.keys import spell
from subtile.contract.problem_type import ProblemType
from subtile.index import read_index
from subtile.release.tensile import NOT_EXPORTED_FILE, export
from subtile.release.tensile.profiles import ROCM_6_4, ROCM_7_2, ROCM_10
from subtile.release.tensile.tree import GRID_DEPTHS, GRID_SIDES
from subtile.runtime.problem import Problem
from subtile.runtime.selection import Selector
from tests import synthetic
from tests.release.host_model import FLAGS, Host, Request
from tests.synthetic import write_index

KIND = ProblemType("bf16", "bf16", "bf16", "TN")


def entry(*arguments, **keys):
    return synthetic.entry(*arguments, **{"target": "gfx942"} | keys)


def exported(folder, entries, profile=ROCM_6_4):
    libraries = []
    for target in {item.info.solution.target for item in entries}:
        own = [item for item in entries if item.info.solution.target == target]
        (folder / target).mkdir(parents=True)
        for item in own:
            (folder / target / item.code_object).write_text(item.code_object)
        write_index(folder / target, target, own)
        libraries.append(read_index(folder / target))
    export(libraries, profile._replace(unchecked=()), folder / "export")  # these files hold no code to guard
    return folder / "export"


def host_for(folder, entries, profile=ROCM_6_4):
    return Host(exported(folder, entries, profile), entries[0].info.solution.target)


def spread_over_shards(**keys):
    sides = (16, 32, 64, 128, 256)
    tiles = [(m, n, k) for m in sides for n in sides for k in (32, 128)]
    return [entry(tile, file=f"part-{number % 3}.co", **keys) for number, tile in enumerate(tiles)]


@pytest.mark.parametrize("compute_units", [304, 38])
def test_every_grid_size_gets_what_our_runtime_picks_across_shards(tmp_path, compute_units):
    host = host_for(tmp_path, spread_over_shards())
    selector = Selector(read_index(tmp_path / "gfx942"), compute_units=compute_units)
    files = set()
    for m in GRID_SIDES:
        for n in GRID_SIDES:
            for k in GRID_DEPTHS:
                ours = selector.choose(Problem.dense(KIND, m, n, k)).entry
                assert host.select(Request(m, n, k, compute_units=compute_units)) == ours.name
                files.add(ours.code_object)
    assert len(files) == 3


def test_sizes_between_grid_points_are_selected_as_if_there_were_one_shard(tmp_path):
    entries = spread_over_shards()
    many = host_for(tmp_path / "many", entries)
    one = host_for(tmp_path / "one", [entry(item.info.solution.tuning.tile) for item in entries])
    draw = random.Random(1)
    sides = [side + step for side in GRID_SIDES for step in (-1, 0, 1)]
    for _ in range(200):
        request = Request(draw.choice(sides), draw.choice(sides), draw.choice((0, 63, 543, 544, 545, 9000)))
        assert many.select(request) == one.select(request) is not None


@pytest.mark.parametrize("file", ["part-0.co", "own.co"])
@pytest.mark.parametrize("epilogue", [{}, {"bias": "f32"}])
def test_prefer_for_selects_at_exactly_its_size(tmp_path, file, epilogue):
    poor = entry((16, 16, 16), prefer_for=[(4000, 4001, 4002)], file=file, **epilogue)
    host = host_for(tmp_path, [*spread_over_shards(), poor])
    assert host.select(Request(4000, 4001, 4002)) == poor.name
    assert host.select(Request(4001, 4000, 4002)) not in (poor.name, None)


def test_a_size_tuned_for_some_compute_units_selects_only_with_so_many(tmp_path):
    poor = entry((16, 16, 16), prefer_for=[(4000, 4001, 4002, 20)], file="own.co")
    host = host_for(tmp_path, [*spread_over_shards(), poor])
    assert host.select(Request(4000, 4001, 4002, compute_units=20)) == poor.name
    for units in (21, 38, 304):
        assert host.select(Request(4000, 4001, 4002, compute_units=units)) not in (poor.name, None)


def test_an_exact_table_ends_past_every_size_that_a_kernel_accepts(tmp_path):
    host = host_for(tmp_path, [entry(prefer_for=[(8, 8, 8)])])
    [path] = host.folder.glob("*.co")
    shard = host.read(path.stem)["library"]["rows"][0]["library"]
    [exact] = shard["rows"][0]["library"]["rows"]
    assert [row["key"][0] for row in exact["library"]["table"]] == [8, SIZE_LIMIT]
    assert host.select(Request(SIZE_LIMIT, SIZE_LIMIT, SIZE_LIMIT)) is None


@pytest.mark.parametrize("second_file", ["kernels.co", "other.co"])
def test_a_request_gets_only_its_own_epilogue_or_one_that_it_can_switch_off(tmp_path, second_file):
    plain = entry(file=second_file)
    relu = entry(bias="f32", activation="relu")
    gelu = entry(bias="bf16", activation="gelu")
    host = host_for(tmp_path, [relu, gelu, plain])
    assert host.select(Request()) == plain.name
    assert host.accepting(Request()) == {plain.name, relu.name, gelu.name}
    for request, expected in [
        (Request(bias="Float"), relu.name),
        (Request(activation="Gelu"), gelu.name),
        (Request(bias="BFloat16", activation="Gelu"), gelu.name),
        (Request(bias="BFloat16", activation="Relu"), None),
        (Request(bias="Half"), None),
        (Request(activation="Silu"), None),
        (Request(scale="Scalar"), None),
    ]:
        assert host.select(request) == expected
        assert host.accepting(request) == {expected} - {None}


OTHER_PROBLEMS = [
    *(Request(features=(name,)) for name in (*FLAGS, "UseScaleCD", "UseScaleAlphaVec", "PointerArrays")),
    Request(operation="Contraction_l_Ailk_Bljk_Cijk_Dijk"),
    Request(types=("BFloat16", "BFloat16", "Float", "BFloat16", "BFloat16")),
    Request(types=("Half",) * 5),
    Request(math="XFloat32"),
]


def test_no_kernel_accepts_another_problem(tmp_path):
    host = host_for(tmp_path, [entry(), entry(bias="f32", activation="relu")])
    assert [request for request in OTHER_PROBLEMS if host.accepting(request)] == []


def test_an_output_or_a_gradient_is_never_switched_off(tmp_path):
    kernels = {"UseE": entry(aux="bf16"), "AmaxDCheck": entry(amax=True), "UseScaleCD": entry(scale_cd=True)}
    host = host_for(tmp_path, [*kernels.values(), entry(bias="f32", bias_gradient="a")])
    assert host.accepting(Request()) == {kernels["UseScaleCD"].name}
    for feature, kernel in kernels.items():
        assert host.accepting(Request(features=(feature,))) == {kernel.name}


@pytest.mark.parametrize("profile", [ROCM_6_4, ROCM_7_2])
def test_every_exported_kernel_has_each_kind_that_the_hosts_cache_may_hand_it(profile):
    others = [{}, {"scale": "vector"}, {"aux": "bf16"}, {"residual": True}]
    others += [{"amax": True, "split_k": 2}, {"bias_gradient": "d", "split_k": 2}]
    others += [{"bias_gradient": "d"}] * profile.checks_workspace
    others += [
        {"tiled_b": True},
        {"fragments": (("loop", "f.py:f"),)},
        {"fragments": (("epilogue", "f.py:f"),)},
    ]
    for keys in others:
        solution = entry(bias="f16", activation="relu", **keys).info.solution
        generated = abi_of(solution).generated(solution.epilogue)
        is_general = generated.bias == generated.activation == "any"
        assert is_general == (profile.obstacle(solution) is None), keys


def test_predicates_end_exactly_at_the_kernels_limits(tmp_path):
    kernel = entry((96, 224, 64), k_multiple=32)
    host, limits = host_for(tmp_path, [kernel]), kernel.info.limits
    edges = {
        "lda": largest_ld(limits.span_a, "bf16"),
        "ldb": largest_ld(limits.span_b, "bf16"),
        "ldc": largest_ld(limits.span_d, "bf16"),
        "ldd": largest_ld(limits.span_d, "bf16"),
    }
    for key, largest in edges.items():
        extent = 512 if key in ("ldc", "ldd") else 1  # the host's check of C and D needs columns to count
        assert host.accepting(Request(extent, extent, **{key: largest}))
        assert not host.accepting(Request(extent, extent, **{key: largest + 1}))
    assert host.accepting(Request(edges["ldd"], 1, ldd=edges["ldd"]))
    assert not host.accepting(Request(edges["ldd"] + 1, 1, ldd=edges["ldd"] + 1))
    assert host.accepting(Request(k=SIZE_LIMIT - 32))
    assert not host.accepting(Request(k=SIZE_LIMIT))
    assert not host.accepting(Request(k=48))


@pytest.mark.parametrize("waves", [(1, 1), (1, 3), (2, 2), (2, 4), (4, 4)])
def test_no_grid_of_2_to_the_32_work_items_is_accepted(tmp_path, waves):
    kernel = entry(waves=waves)
    host = host_for(tmp_path, [kernel])
    batch = -(-(1 << 32) // kernel.info.resources.threads)
    assert not host.accepting(Request(1, 1, 1, batch))
    assert host.accepting(Request(1, 1, 1, batch // 4))


def test_a_kernel_that_wins_nowhere_serves_when_only_its_limits_allow(tmp_path):
    winner, other = entry(k_multiple=32), entry(source_swap=True)  # a tie, which the first name wins
    host = host_for(tmp_path, [winner, other])
    assert host.select(Request(8192, 8192, 1024)) == winner.name
    assert host.select(Request(8192, 8192, 1023)) == other.name


def test_another_shard_serves_when_the_winners_shard_cannot(tmp_path):
    large, small = entry((256, 256, 64), file="large.co"), entry((16, 16, 64), file="small.co")
    host, request = host_for(tmp_path, [large, small]), Request(8192, 8192, 1024)
    assert host.select(request) == large.name
    assert host.select(replace(request, ldd=1 << 24)) == small.name


@pytest.mark.parametrize(
    "keys",
    [
        *({}, {"bias": "f16"}, {"activation": "silu"}, {"a": "fp8_fnuz", "scale": "vector", "bias": "f32"}),
        {"scale_cd": True, "alpha_vector": True, "aux": "f32", "amax": True},
        {"bias": "any", "bias_axis": "any"},
        {"bias": "f32", "bias_gradient": "a"},
    ],
)
def test_the_record_makes_the_host_pack_as_many_bytes_as_the_kernel_reads(tmp_path, keys):
    kernel = entry(**keys)
    problem = host_for(tmp_path, [kernel], ROCM_7_2).records()[0]["problemType"]
    fields = {
        "useScaleAB": "2Q",
        "useScaleCD": "2Q",
        "useScaleAlphaVec": "Q",
        "useBias": "Q2I",
        "useE": "Q2I",
    }
    fields |= {"activationArgLength": "2fI", "outputAmaxD": "3Q"}
    layout = "<8I4Q8I2f" + "".join(more for key, more in fields.items() if problem[key])
    layout += "I" * (problem["useBias"] == 3)
    last = signature.arguments(kernel.info.solution)[-1]
    assert struct.calcsize(layout) == last.offset + last.size


@pytest.mark.parametrize(
    ("profile", "keys", "types"),
    [
        (ROCM_6_4, {"a": "fp8_fnuz", "b": "bf8_fnuz"}, "Float8 BFloat8 Float8BFloat8"),
        (ROCM_7_2, {"a": "bf8_fnuz", "b": "fp8_fnuz"}, "BFloat8_fnuz Float8_fnuz BFloat8Float8_fnuz"),
        (ROCM_7_2, {"a": "fp8", "target": "gfx950"}, "Float8 Float8 Float8"),
    ],
)
def test_each_release_names_8_bit_floats_its_own_way(tmp_path, profile, keys, types):
    a, b, compute_input = types.split()
    kernel = entry(**keys)
    request = Request(types=(a, b, "BFloat16", "BFloat16", compute_input))
    assert host_for(tmp_path, [kernel], profile).select(request) == kernel.name


def test_xf32_is_only_for_requests_that_allow_it(tmp_path):
    exact, fast = entry(a="f32", d="f32"), entry(a="xf32", d="f32")
    host = host_for(tmp_path, [exact, fast])
    assert host.accepting(Request(types=("Float",) * 5)) == {exact.name}
    assert host.select(Request(types=("Float",) * 5, math="XFloat32")) == fast.name


def test_grouped_and_swizzled_requests_get_only_their_own_kernels(tmp_path):
    kernels = {
        (): entry(),
        ("GroupedGemm",): entry(grouped="problems"),
        ("SwizzleTensorA",): entry(tiled_a=True),
        ("SwizzleTensorB",): entry(tiled_b=True),
    }
    host = host_for(tmp_path, list(kernels.values()), ROCM_7_2)
    for features, kernel in kernels.items():
        assert host.accepting(Request(features=features)) == {kernel.name}
        assert host.select(Request(features=features)) == kernel.name


def test_stream_k_is_refused_where_the_host_could_not_pack_its_numbers(tmp_path):
    host = host_for(tmp_path, [entry((64, 64, 64), stream_k=True)], ROCM_7_2)
    sizes = {(64 * 255, 64 * 256, 64): True, (64 * 256, 64 * 256, 64): False, (64, 64, 64 << 15): False}
    assert {size: bool(host.select(Request(*size))) for size in sizes} == sizes


def test_solutions_that_the_format_cannot_carry_are_listed_with_reasons(tmp_path):
    reasons = {
        entry(split_k=2, amax=True): "split-K",
        entry(tiled_b=True, split_k=2): "swizzled",
        entry(tiled_a=True, mfma=(32, 32, 8)): "tiled order",
        entry(stream_k=True, amax=True): "Stream-K",
        entry(fragments=(("epilogue", "f.py:f"),)): "fragment",
        entry(a="i8", d="f32"): "integer alpha",
        entry(a="mxfp4", target="gfx950"): "block-scaled",
    }
    kept = entry(fragments=(("loop", "f.py:f"),))
    folder = exported(tmp_path, [kept, *reasons], ROCM_7_2)
    listed = {
        item["solution"]: item["reason"] for item in json.loads((folder / NOT_EXPORTED_FILE).read_text())
    }
    assert listed.keys() == {item.name for item in reasons}
    assert all(word in listed[item.name] for item, word in reasons.items())
    assert [record["name"] for record in Host(folder, "gfx942").records()] == [kept.name]
    assert not list(folder.glob("*gfx950*"))


@pytest.mark.parametrize(
    "keys",
    [
        *({"activation": "tanh"}, {"bias": "i32"}, {"scale": "any"}, {"d": "mxfp8"}, {"layout": "CN"}),
        *({"gate": True}, {"residual": True}, {"bias_axis": "n"}),
    ],
)
def test_a_value_that_the_export_does_not_list_is_refused(keys):
    [(key, value)] = keys.items()
    assert f"`{key}: {spell(value)}`" in ROCM_7_2.obstacle(entry().info.solution.with_keys(**keys))


def test_a_key_that_the_abi_does_not_list_is_refused_unless_it_has_its_default(monkeypatch):
    monkeypatch.delitem(_KNOWN_TO_HIPBLASLT, "alpha_vector")
    unusual = entry(
        a="f16", d="f32", layout="TT", bias="f16"
    ).info.solution  # which no earlier test has cached
    assert ROCM_7_2.obstacle(unusual) is None
    assert "`alpha_vector: true`" in ROCM_7_2.obstacle(unusual.with_keys(alpha_vector=True))
    _unknown_to.cache_clear()


def test_a_native_kernel_is_not_exported():
    assert "`abi: native`" in ROCM_7_2.obstacle(entry(abi="native").info.solution)


def test_split_k_asks_for_its_parts_workgroups_and_workspace(tmp_path):
    kernel = entry(split_k=8)
    host = host_for(tmp_path, [kernel], ROCM_7_2)
    [record] = host.records()
    sizes = [
        record["sizeMapping"][key] for key in ("globalSplitU", "globalAccumulation", "workspaceSizePerElemC")
    ]
    assert (sizes, record["taskPredicate"]) == ([8, 3, 4], {"type": "WorkspaceCheck"})
    assert not host.accepting(Request(1, 1, 1, batch=(1 << 32) // (8 * kernel.info.resources.threads)))


def test_rocm_7_2_has_no_key_of_a_later_release(tmp_path):
    [record] = host_for(tmp_path, [entry()], ROCM_7_2).records()
    assert "customMainLoopScheduling" not in record["sizeMapping"]


def test_gfx1250_goes_only_to_later_releases(tmp_path):
    kernel = entry(target="gfx1250")
    assert "does not support gfx1250" in ROCM_7_2.obstacle(kernel.info.solution)
    assert host_for(tmp_path, [kernel], ROCM_10).records()


def test_rocm_6_4_lists_gfx950_instead_of_writing_it(tmp_path):
    folder = exported(tmp_path, [entry(target="gfx950")])
    [listing] = folder.iterdir()
    assert "does not support gfx950" in listing.read_text()


def test_indices_survive_other_solutions_and_map_to_their_shards(tmp_path):
    entries = spread_over_shards() + spread_over_shards(target="gfx950")

    def indices(name, members):
        records = host_for(tmp_path / name, members, ROCM_7_2).records()
        return {record["index"]: (record["name"], str(record["hardwarePredicate"])) for record in records}

    everything, some = indices("all", entries), indices("some", entries[::-7])
    assert len(everything) == len(entries)
    assert some.items() < everything.items()
    host = Host(tmp_path / "all/export", "gfx950")
    mapping = host.read("TensileLiteLibrary_lazy_Mapping")
    assert mapping.keys() == everything.keys()
    assert all(index in [s["index"] for s in host.read(stem)["solutions"]] for index, stem in mapping.items())


def test_the_master_holds_no_solution_and_shards_are_the_verified_files(tmp_path):
    folder = exported(tmp_path, spread_over_shards())
    assert msgpack.unpackb((folder / "TensileLibrary_lazy_gfx942.dat").read_bytes())["solutions"] == []
    originals = sorted(path.read_bytes() for path in (tmp_path / "gfx942").glob("*.co"))
    assert sorted(path.read_bytes() for path in folder.glob("*.co")) == originals
