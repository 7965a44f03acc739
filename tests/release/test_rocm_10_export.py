"""The exports for ROCm 7.14 and later. None is at hand, so the expectations are from their source."""

import pytest

from subtile.contract import signature
from subtile.contract.abi import HIPBLASLT, NATIVE, abi_of
from subtile.release.tensile.profiles import ROCM_10, ROCM_10_2
from tests.release.host_model import Host, Request
from tests.release.test_hipblaslt_export import entry, exported, host_for

BF16 = ("BFloat16",) * 6
HEADER = "GemmInfo InternalArgs InternalArgs1 NumWorkGroups SizeFree0 SizeFree1 SizeFree2 SizeSum"
OUTPUT_STRIDES = "StrideD0 StrideD1 StrideC0 StrideC1"
PLAIN = f"AddressD AddressC AddressA AddressB {OUTPUT_STRIDES} StrideA0 StrideA1 StrideB0 StrideB1 Alpha Beta"


@pytest.mark.parametrize(
    ("keys", "semantics"),
    [
        (
            {"a": "fp8_fnuz", "scale": "scalar", "scale_cd": True, "alpha_vector": True, "amax": True}
            | {"bias": "any", "bias_axis": "any", "aux": "f32", "activation": "clamp"},
            f"{PLAIN} AddressScaleA AddressScaleB AddressScaleC AddressScaleD AddressScaleAlphaVec "
            "AddressBias BiasType StrideBias FactorDim AddressE StrideE0 StrideE1 "
            "ActivationArg ActivationArg1 ActivationTypeArg AddressAmaxOut AmaxWS AmaxSync",
        ),
        ({"bias": "f32", "bias_gradient": "a"}, f"{PLAIN} AddressBias BiasType StrideBias"),
        ({"a": "f64", "d": "f64", "tile": (32, 32, 16)}, PLAIN),
        (
            {"a": "mxfp4", "target": "gfx950", "tile": (64, 64, 256)},
            f"AddressD AddressC AddressA AddressMXScaleA AddressB AddressMXScaleB {OUTPUT_STRIDES} "
            "StrideA0 StrideA1 StrideScaleA0 StrideScaleA1 StrideB0 StrideB1 StrideScaleB0 StrideScaleB1 "
            "Alpha Beta",
        ),
    ],
)
def test_the_declared_arguments_are_in_the_order_in_which_version_2_packs_them(tmp_path, keys, semantics):
    """So a host that reads the declaration, and an earlier one that does not, pass the same bytes."""
    kernel = entry(**keys)
    [record] = host_for(tmp_path, [kernel], ROCM_10).records()
    declared = record["customKernel"]["args"]
    assert " ".join(f"{x['semantic']}{x.get('index', '')}" for x in declared) == f"{HEADER} {semantics}"
    sizes = [8 if x["type"] in ("address", "float64") else 4 for x in declared]
    assert sizes == [x.size for x in signature.arguments(kernel.info.solution)]
    assert record["sizeMapping"]["CustomKernelName"] == record["customKernel"]["name"] == kernel.name


@pytest.mark.parametrize("profile", [ROCM_10, ROCM_10_2])
def test_only_a_release_that_keeps_arrays_of_pointers_away_ranks_our_kernels(tmp_path, profile):
    folder = exported(tmp_path, [kernel := entry(), entry(target="gfx950")], profile)
    host = Host(folder, "gfx942")
    assert host.select(Request(types=BF16)) == (kernel.name if profile is ROCM_10_2 else None)
    assert host.accepting(Request(types=BF16)) == {kernel.name}
    [stem] = host.read("TensileLiteLibrary_lazy_gfx942_Mapping").values()
    assert stem.endswith("gfx942")


def test_mx_scales_and_plain_ones_each_get_their_own_kernel(tmp_path):
    keys = {"tile": (64, 64, 256), "target": "gfx950"}
    scaled, plain = entry(a="mxfp8", **keys), entry(a="fp8", scale="scalar", **keys)
    host = host_for(tmp_path, [scaled, plain], ROCM_10_2)
    types = ("Float8", "Float8", "BFloat16", "BFloat16", "Float8", "Float8")
    assert host.accepting(Request(types=types, mx_block=32)) == {scaled.name}
    assert host.accepting(Request(types=types)) == {plain.name}
    assert [record["problemType"].get("mxScaleFormat") for record in host.records()].count(1) == 1


@pytest.mark.parametrize(
    ("a", "b", "multiplied"),
    [("fp8", "bf8", "Float8 BFloat8"), ("fp8", "f16", "Half Half"), ("mxfp8", "mxfp4", "Float8 Float4")],
)
def test_each_input_has_its_multiplied_type(tmp_path, a, b, multiplied):
    [record] = host_for(tmp_path, [entry((64, 64, 256), a=a, b=b, target="gfx950")], ROCM_10).records()
    assert record["problemPredicate"]["value"][0]["value"][4:] == multiplied.split()


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"stream_k": True}, "packs other arguments"),
        ({"split_k": 2}, "workspace"),
        ({"bias": "f32", "bias_gradient": "d"}, "workspace"),
        ({"grouped": "problems"}, "tried only"),
        ({"a": "i8", "b": "i8", "d": "i32", "activation": "clamp"}, "bounds as floats"),
        ({"a": "u4"}, "only for two MX types"),
        ({"a": "mxfp4"}, "only for two MX types"),
        ({"a": "mxfp4", "b": "mxfp4", "plain_scales": True}, "only for two MX types"),
        ({"a": "mxfp6", "b": "mxfp6"}, "`a: mxfp6`"),
        ({"a": "mxfp8", "b": "mxfp8", "layout": "NN"}, "layout TN"),
        ({"a": "mxfp8", "b": "mxfp8", "scale": "scalar"}, "no other `scale`"),
    ],
)
def test_a_kernel_that_the_host_would_launch_otherwise_is_left_out(keys, reason):
    assert reason in ROCM_10.obstacle(entry(target="gfx950").info.solution.with_keys(**keys))


def test_no_mx_kernel_grows_for_hipblaslt():
    solution = entry(target="gfx950").info.solution.with_keys(a="mxfp4", b="mxfp4")
    assert abi_of(solution.with_keys(bias="any")) is HIPBLASLT
    for keys in ({"bias": "f32"}, {"activation": "relu"}, {"split_k": 2}):
        assert abi_of(solution.with_keys(**keys)) is NATIVE
