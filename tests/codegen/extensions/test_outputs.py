"""A user's operation that writes matrices, reduces along rows and columns, and takes integers and tables."""

import random
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import subtile
from subtile.base.errors import SubtileError
from subtile.codegen.generator import Generator
from subtile.codegen.template_files import builtin_texts
from subtile.contract.schedules import Sharing, StreamK
from subtile.geometry import Infeasible, plan
from subtile.runtime import call as calls
from subtile.runtime.emulated import EmulatedDevice
from subtile.toolchain import build_code_object, listing
from subtile.verify import verify_kernel
from tests.codegen.extensions.outputs import LOOKING_UP, reducing, with_operation
from tests.codegen.extensions.projects import SMALL, verifies
from tests.kernels import random_epilogue, random_solution, solution
from tests.runtime.kernels import BF16, integers, operands, product
from tests.support import build_library
from tests.verify.planting import SETTLED, Host

EXAMPLE = Path(__file__).parents[3] / "examples/rms_norm"
RMS_NORM = (EXAMPLE / "fragments/rms_norm.py").read_text() + "mine = rms_norm\n"
KINDS = ("n sum", "m sum", "n max", "m min bf16")


def code_object_of(built, files):
    kernels = Generator(builtin_texts(), files).render(built)
    return build_code_object(listing(kernels, built.target), built.target)


def verdict_of(built, files):
    return verify_kernel(plan(built).info, code_object_of(built, files), fragments=files)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    built, files = with_operation(solution("gfx950 bf16 f32 TN 32x32x32 2x2"), reducing(*KINDS))
    return build_library(tmp_path_factory.mktemp("reducing"), [built], files), built.name


def empty_results(m, n, *batch):
    lengths, types = {"m": m, "n": n}, {"bf16": BF16}
    return {
        kind.replace(" ", "_"): np.full((*batch, lengths[kind[0]]), 7, types.get(kind[-4:], np.float32))
        for kind in KINDS
    }


def assert_reduced(found, d):
    expected = (d * d).sum(-2), (d * d).sum(-1), d.max(-2) - 4, (d.min(-1) - 4).astype(BF16)
    for ours, theirs in zip(found.values(), expected, strict=True):
        np.testing.assert_array_equal(ours.astype(float), theirs.astype(float))


def test_the_example_verifies_and_gives_numpys_rms_norm(tmp_path, capsys):
    project = shutil.copytree(EXAMPLE, tmp_path / "p", ignore=shutil.ignore_patterns("out"))
    assert verifies(capsys, project, kernels=2)
    lib, draw = subtile.Library.open(project / "out/lib", "gfx942"), np.random.default_rng(0)
    w, x, residual, gamma = (
        draw.standard_normal(shape).astype(BF16) for shape in ((200, 72), (37, 72), (37, 200), 200)
    )
    squares, weighted = np.empty(37, np.float32), np.empty((37, 200), BF16)
    arguments = {"gamma": gamma, "squares": squares, "weighted": weighted.T}
    d = lib.gemm(w, x.T, residual=residual.T, solution=lib.solutions[0], arguments=arguments)
    hidden = x.astype(float) @ w.T.astype(float) + residual.astype(float)
    norm = hidden / np.sqrt((hidden**2).mean(1, keepdims=True)) * gamma.astype(float)
    np.testing.assert_allclose(d.T.astype(float), hidden, rtol=2**-8, atol=1e-5)
    np.testing.assert_allclose(squares, (hidden**2).sum(1), rtol=1e-6)
    np.testing.assert_allclose(weighted / np.sqrt(squares / 200)[:, None], norm, rtol=2**-8, atol=1e-5)


@pytest.mark.parametrize(
    ("text", "keys", "source"),
    [
        ("gfx950 bf16 bf16 TN 64x32x64 2x1", {"split_k": 2}, reducing(*KINDS)),
        (
            "gfx90a f16 f32 TN 32x32x32 1x2",
            {"stream_k": True, "subtile_d": 1},
            reducing("m max", "n min f16"),
        ),
        ("gfx1100 f16 f32 NT 32x32x32 2x1", {}, LOOKING_UP),
    ],
    ids=["split_k", "stream_k", "integers"],
)
def test_it_verifies(text, keys, source):
    verdict = verdict_of(*with_operation(solution(text, **keys), source))
    assert verdict.passed, verdict.message


def test_batches_even_in_several_launches_and_outputs_that_are_left_out(library, monkeypatch):
    lib, name = subtile.Library.open(library[0]), library[1]
    a, b = integers((3, 37, 8), BF16), integers((3, 50, 8), BF16, seed=1).swapaxes(1, 2)
    d = a.astype(float) @ b.astype(float)
    for most_tiles in (100, 8):
        monkeypatch.setattr(calls, "most_tiles", lambda _, most=most_tiles: most)
        lib.gemm(a, b, solution=name, arguments=(found := empty_results(37, 50, 3)))
        assert_reduced(found, d)
    only = dict.fromkeys(found) | {"m_sum": np.empty((3, 37), np.float32)}
    np.testing.assert_array_equal(lib.gemm(a, b, solution=name, arguments=only), d)
    np.testing.assert_array_equal(only["m_sum"], found["m_sum"])


def test_nan_and_infinities_reach_just_their_own_rows_and_columns(library):
    (a, b), c, found = operands(35, 20, 8), np.zeros((35, 20), np.float32), empty_results(35, 20)
    c[3, 2], c[34, 19], c[:, 5], c[7, 7] = np.nan, -np.nan, -np.inf, np.inf
    subtile.Library.open(library[0]).gemm(a, b, c, beta=1, solution=library[1], arguments=found)
    with np.errstate(invalid="ignore"):
        assert_reduced(found, product(a, b) + c)


def test_arrays_on_a_gpu_are_written_in_place(library, hip):
    lib, (a, b) = subtile.Library.open(library[0], "gfx950", device="hip"), operands(37, 50, 8)
    found = {name: hip.array(each) for name, each in empty_results(37, 50).items()}
    out = hip.array(np.empty((37, 50), np.float32, order="F"))
    lib.gemm(hip.array(a), hip.array(b), out=out, solution=library[1], arguments=found)
    hip.DeviceSynchronize()
    assert_reduced({name: each.contents for name, each in found.items()}, product(a, b))


def test_the_bits_do_not_depend_on_the_order_of_workgroups():
    built, files = with_operation(
        solution("gfx942 f32 f32 TN 16x16x8 1x1", stream_k=True), reducing(*KINDS[:2])
    )
    info, code_object, draw = plan(built).info, code_object_of(built, files), np.random.default_rng(0)
    a, b = draw.standard_normal((2, 70, 40), np.float32)
    d, sums, seen = np.empty((70, 70), np.float32), np.empty((2, 70), np.float32), set()
    tensors = {"a": calls.Tensor(a, 40), "b": calls.Tensor(b, 40), "d": calls.Tensor(d, 70)}
    tensors |= {"own_n_sum": calls.Tensor(sums[0]), "own_m_sum": calls.Tensor(sums[1])}
    call = calls.Call(70, 70, 40, 1, 1, 0, tensors)
    shared = StreamK().values_for(Sharing(7, 7, 11), calls.launch_plan(info).grid, calls.sizes_of(info, call))
    for order in ("ascending", "descending", "shuffled"):
        sums[...] = 0
        work = calls.launches(info, call._replace(launch_values=shared))
        EmulatedDevice(order=order, resident=3).run(code_object, work, d)
        seen.add(sums.tobytes())
    assert len(seen) == 1
    np.testing.assert_allclose(sums, [(d * d).sum(1), (d * d).sum(0)], rtol=1e-5)


def test_mistaken_calls_are_named(library):
    lib, (a, b), good = subtile.Library.open(library[0]), operands(8, 5, 8), empty_results(8, 5)
    for change, message in [
        ({"n_sum": good["m_sum"]}, r"n_sum lies along N, so its shape must be \(5,\)"),
        ({"n_sum": good["n_max"]}, "n_sum and n_max overlap"),
        ({"n_sum": np.empty(10, np.float32)[::2]}, "n_sum must be contiguous"),
        ({"n_sum": np.empty(5)}, "n_sum must be float32"),
    ]:
        with pytest.raises(ValueError, match=message):
            lib.gemm(a, b, solution=library[1], arguments=good | change)
    with pytest.raises(ValueError, match="the result is empty"):
        lib.gemm(a[:0], b, solution=library[1], arguments=empty_results(0, 5))


def test_integers_and_a_table_reach_it_from_gemm(tmp_path):
    built, files = with_operation(solution(SMALL), LOOKING_UP)
    lib, (a, b) = subtile.Library.open(build_library(tmp_path, [built], files)), operands(37, 20, 8)
    labels, places, table = (
        np.arange(37, dtype="i4"),
        -np.arange(20, dtype="i4"),
        np.arange(16, dtype="f4") ** 2,
    )
    given = {"seed": 2**32 - 1, "shift": 2**24 + 1, "labels": labels, "places": places, "table": table}
    given["total"] = np.empty(37, np.float32)
    items = table[(labels[:, None] + places + 31 + 1) % 16]
    np.testing.assert_array_equal(lib.gemm(a, b, solution=built.name, arguments=given), product(a, b) + items)
    np.testing.assert_array_equal(given["total"], items.sum(1))
    for change, message in [
        ({"seed": -1}, "seed must be an integer from 0 to 4294967295"),
        ({"shift": 0.5}, "shift must be an integer"),
        ({"table": table[:8]}, r"table is a table, so its shape must be \(16,\)"),
    ]:
        with pytest.raises(ValueError, match=message):
            lib.gemm(a, b, solution=built.name, arguments=given | change)


@pytest.mark.parametrize(
    ("source", "old", "new", "complaint"),
    [
        (RMS_NORM, "(squares[at], x, x)", "(squares[at], x, context.values[0])", "of own_squares are wrong"),
        (
            RMS_NORM,
            "v_mul_f32(squares[at], x, x)",
            "v_fmac_f32(squares[at], x, x)",
            "uninitialised|own_squares",
        ),
        (RMS_NORM, '"gamma"][at]', '"gamma"][at ^ 1]', "of own_weighted are wrong"),
        (
            RMS_NORM,
            "(squares[at], x, x)",
            "(squares[at], x, x), op.v_mov_b32(x, squares[at])",
            "of D are wrong",
        ),
        (reducing("m max"), "-4.0, x", "-2.0, x", "of own_m_max are wrong"),
        (LOOKING_UP, "item, 15, item", "item, 31, item", "outside|bounds|wrong"),
        (LOOKING_UP, 's_lshr_b32(seed, given["seed"], 27)', "s_mov_b32(seed, 0)", "of D are wrong"),
    ],
    ids=range(7),
)
def test_a_fault_in_the_operation_is_caught(source, old, new, complaint):
    assert old in source
    verdict = verdict_of(*with_operation(solution(SMALL), source.replace(old, new)))
    assert not verdict.passed
    assert any(words in verdict.message for words in complaint.split("|")), verdict.message


@pytest.mark.parametrize(
    ("line", "keys", "message"),
    [
        ('mine.outputs = {"x": "n"}', {}, 'must be "matrix", or "m" or "n" and one of sum, max, min'),
        ('mine.arguments = {"gamma": "m", "squares": "n"}', {}, "names both an argument and an output"),
        ('mine.arguments = {"gamma": "pointer"}', {}, "pointer LENGTH"),
        ("del mine.reference", {}, "needs a `reference`"),
        ("mine.vgprs = 500", {}, "count of registers, up to 128"),
        ('mine.outputs["more"] = "m sum"', {}, r"never writes outputs\['more'\]\[0\]"),
        ('mine.reference = lambda x: (x, {"squares": x.sum(1), "weighted": x})', {}, "unreduced term"),
        ("mine.reference = lambda x: x", {}, "must return the values, and a dict"),
        ("mine.sgprs = 20", {"residual": True}, "bytes of arguments and SGPRs"),
        ("", {"grouped": "experts"}, "needs one GEMM, or a batch"),
    ],
)
def test_what_cannot_be_is_refused_with_the_rule(line, keys, message):
    with pytest.raises(SubtileError, match=message):
        verdict_of(*with_operation(solution(SMALL, **keys), RMS_NORM + line))


def test_a_template_that_would_leave_rows_unstored_is_refused():
    built, files = with_operation(solution(SMALL), reducing("m sum"))
    texts = builtin_texts()
    texts["epilogue.s.j2"] = texts["epilogue.s.j2"].replace("{{ operations.store_rows }}", "")
    with pytest.raises(SubtileError, match=r"needs `operations\.store_rows`"):
        Generator(texts, files).render(built)


def random_operation(seed, target):
    draw = random.Random(f"{seed} {target}")
    base = (random_solution, random_epilogue)[seed % 2](seed, targets=[target])
    if base.problem.grouped != "experts":
        schedule = draw.choice([{}, {"split_k": draw.choice([2, 3])}, {"stream_k": True}])
        base = base.with_keys(**{"split_k": 1, "stream_k": False, "grouped": "none"} | schedule)
    if draw.random() < 0.3:
        base = base.with_keys(**draw.choice([{"subtile_d": 1}, {"store_shape": (1, 2)}, {"store_width": 4}]))
    kinds = [f"{axis} {name}" for axis in "mn" for name in ("sum", "max", "min")] + ["matrix"]
    chosen = ["matrix"] if base.problem.grouped == "experts" else draw.sample(kinds, draw.choice([1, 2, 3]))
    source = reducing(*(f"{kind} {draw.choice(['f32', 'f32', 'bf16', 'f16'])}" for kind in chosen))
    return with_operation(base, LOOKING_UP if draw.random() < 0.15 else source, epilogue=draw.random() < 0.2)


@pytest.mark.slow
@pytest.mark.parametrize("target", ["gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201"])
def test_random_tiles_and_schedules_verify(target):
    verified = Counter()
    for seed in range(40):
        built, files = random_operation(seed, target)
        try:
            info = plan(built).info
        except Infeasible:
            continue
        verdict = verdict_of(built, files)
        assert verdict.passed, f"seed {seed}, {built.name}, {built.epilogue.own_outputs}: {verdict.message}"
        verified[calls.launch_plan(info).schedule] += 1
    print(target, verified)
    assert verified.total() >= 15
    assert verified.keys() >= {"one_tile", "split_k", "stream_k"}


@pytest.mark.slow
def test_faults_planted_in_the_generated_reductions_are_caught_or_harmless():
    text = "gfx950 bf16 bf16 TN 128x32x32 2x2"
    host = Host(*with_operation(solution(text, subtile_d=2), reducing("n sum", "m max")))
    outcomes = {fault: host.judge(fault) for fault in host.draw(0, lambda area: 20 * (area == "own"))}
    print(Counter(outcomes.values()))
    assert {fault: outcome for fault, outcome in outcomes.items() if outcome not in SETTLED} == {}
    assert Counter(outcomes.values())["caught"] >= 8
