"""The keys for the memory system change where and when a kernel loads, and never what it computes."""

import re
from contextlib import suppress
from itertools import count

import numpy as np
import pytest

from subtile.contract.tile_order import TileOrder, order_of
from subtile.emulator import Pointer, launch
from subtile.geometry import Infeasible, plan
from subtile.runtime.call import Call, Scratch, Tensor, launches
from subtile.runtime.invariance import is_invariant
from subtile.toolchain import build_code_object, listing
from subtile.verify import verify_kernel
from subtile.verify.cases import cases
from tests.kernels import (
    code_object_of,
    code_of,
    generator,
    random_format,
    random_solution,
    solution,
    verdict_of,
)

SMALL = solution("gfx942 f16 f32 TN 16x16x16 1x1")


def run_workgroup(built, code_object, a, b, number):
    """Give D, as (N, M), after one workgroup. It is NaN elsewhere."""
    (m, k), n = a.shape, len(b)
    d = np.full((n, m), np.nan, np.float32)
    tensors = {"a": Tensor(a, k, 0), "b": Tensor(b, k, 0), "d": Tensor(d, m, 0)}
    (only,) = launches(plan(built).info, Call(m, n, k, 1, 1, 0, tensors))
    assert not any(isinstance(each, Scratch) for each in only.arguments)
    arguments = [each if isinstance(each, bytes) else Pointer(each) for each in only.arguments]
    launch(code_object, only.kernel, only.grid, (only.threads, 1, 1), arguments, workgroups=[number])
    return d


@pytest.mark.parametrize("keys", [{}, {"dies": 6, "tile_band": 3}, {"dies": 1, "tile_band": 1}])
def test_each_workgroup_takes_the_tile_that_the_order_names(keys):
    built, down, across = SMALL.with_keys(**keys), 5, 11
    a, b, code_object = (
        np.ones((16 * down, 16), "f2"),
        np.ones((16 * across, 16), "f2"),
        code_object_of(built),
    )
    places = [order_of(built).place(number, down, across) for number in range(down * across)]
    assert len(set(places)) == down * across
    for number, (row, column) in enumerate(places):
        written = ~np.isnan(run_workgroup(built, code_object, a, b, number))
        assert np.argwhere(written[::16, ::16]).tolist() == [[column, row]]


def test_six_dies_share_panels_only_in_an_order_for_six():
    def panels(order):
        rows, columns = order.place(np.arange(0, 6 * 38, 6), 32, 32)  # the first die's 38 compute units
        return len(set(rows)), len(set(columns))

    assert panels(TileOrder(6, 8)) == TileOrder(6, 8).panels(38, 32, 32) == (5, 8)
    assert sum(panels(TileOrder(8, 8))) > 30


@pytest.mark.parametrize("keys", [{}, {"read_a": "direct", "read_b": "direct"}])
def test_each_row_of_tiles_starts_one_stride_further_along_k(keys):
    """In f32, 1 is lost beside 2**24. So a sum counts the tiles of K that came after the large pair."""
    built = SMALL.with_keys(stagger=4, stagger_stride=64, dies=1, **keys)
    a, b = np.zeros((16 * 6, 16 * 16), "f2"), np.zeros((16, 16 * 16), "f2")
    a[:, ::16] = b[:, ::16] = 1
    a[:, -32], a[:, -16], b[:, -32:] = 2**15, -(2**15), 2**15
    code_object = code_object_of(built)
    sums = [np.nanmax(run_workgroup(built, code_object, a, b, row)) for row in range(6)]
    assert sums == [0, 2, 4, 6, 0, 2]
    assert is_invariant(SMALL) and not is_invariant(built)


@pytest.mark.parametrize(
    "plain",
    [
        SMALL,
        solution("gfx942 f16 f16 TN 32x32x32 1x1", stream_k=True),  # which chains tiles
        solution("gfx950 mxfp4 bf16 TN 32x128x256 2x2", plain_scales=True),  # which pairs loads of scales
    ],
    ids=lambda each: each.name,
)
def test_one_place_to_start_is_no_stagger(plain):
    one = plain.with_keys(stagger=1)
    assert code_of(one).replace(one.name, plain.name) == code_of(plain)
    assert is_invariant(one) == is_invariant(plain)


@pytest.mark.parametrize(
    "built",
    [
        solution("gfx950 bf16 bf16 NN 32x32x32 1x1", stagger=8, stagger_stride=1, dies=3, tile_band=5),
        solution("gfx1201 f16 f16 TT 32x32x16 1x1", stagger=3, stagger_stride=1, cache_d="nt_sc1", split_k=2),
    ],
    ids=lambda each: each.target,
)
def test_kernels_with_these_keys_verify(built):
    assert verdict_of(built).passed


def passes_wrapped(built, code):
    """Tell whether the verifier's problems for a staggered K pass this text of the kernel."""
    [kernel], info = generator().render(built), plan(built).info
    code_object = build_code_object(listing([kernel.with_code(code)], built.target), built.target)
    names = [each.name for each in cases(info) if each.name.startswith("wrapped")]
    return all(verify_kernel(info, code_object, only=name).passed for name in names)


@pytest.mark.parametrize("stride", [32, 256])
def test_the_verifier_wraps_k_in_each_copy_of_the_loop(stride):
    built = SMALL.with_keys(stagger=8, stagger_stride=stride)
    code, unroll = code_of(built), plan(built).info.unroll
    tests = list(re.finditer(r"s_cmp_eq_u32.*back to the first tile of K\?", code))[-unroll:]
    assert len(tests) == 2 and passes_wrapped(built, code)
    for each in tests:
        assert not passes_wrapped(built, f"{code[: each.start()]}s_cmp_eq_u32 0, 1{code[each.end() :]}")


def test_the_verifier_fills_a_wide_band_of_tiles():
    [case] = (x for x in cases(plan(SMALL.with_keys(tile_band=24)).info) if x.name == "many-tiles")
    assert (case.m, case.n, case.batch) == (17, 1, 24)


def fits(built):
    with suppress(Infeasible):
        return plan(built)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(16))
def test_any_staggered_kernel_verifies(seed):
    drawn = map(random_format if seed % 2 else random_solution, count(seed, 100))
    assert verdict_of(next(filter(fits, drawn)).with_keys(stagger=4, stagger_stride=1)).passed


@pytest.mark.parametrize(
    ("target", "load", "store"), [("gfx950", "nt", "nt"), ("gfx1201", "TH_LOAD_NT", "TH_STORE_NT")]
)
def test_a_cache_hint_marks_the_accesses_of_its_matrix_alone(target, load, store):
    base = solution(f"{target} f16 f16 TN 32x32x32 1x1")

    def marked(word, **keys):
        return [
            line for line in code_of(base.with_keys(**keys)).splitlines() if re.search(rf"\b{word}\b", line)
        ]

    assert not marked(load)
    for name in "ab":
        lines = marked(load, **{f"cache_{name}": "nt"})
        assert lines and all(f"// {name.upper()} " in line for line in lines)
    assert {line.split("_")[1] for line in marked(load, cache_c="nt")} == {"load"}
    stores = marked("buffer_store_\\w+")
    assert len(marked(store, cache_d="nt")) == len(stores)


@pytest.mark.parametrize(
    ("target", "key", "directive"),
    [
        ("gfx90a", "preload_arguments", "user_sgpr_kernarg_preload_length"),
        ("gfx1100", "prefetch_instructions", "inst_pref_size"),
    ],
)
def test_the_launch_helps_a_kernel_unless_its_spec_says_no(target, key, directive):
    built = SMALL._replace(target=target)
    assert generator().render(built)[0].descriptor[directive] > 0
    assert directive not in generator().render(built.with_keys(**{key: False}))[0].descriptor
