"""C and Python choose the same kernel, and pass it the same bytes."""

import random
from collections import Counter
from functools import cache
from itertools import combinations
from pathlib import Path

import pytest

from subtile.base.rounding import ceil_div, round_up
from subtile.build.options import Options
from subtile.build.session import Session
from subtile.c_runtime import specialisations
from subtile.c_runtime.capabilities import word
from subtile.c_runtime.rules import Kernel
from subtile.contract.arguments import Source
from subtile.contract.epilogue import conflicts, operations_for
from subtile.contract.formats import scale_arrays
from subtile.contract.keys import ANY
from subtile.contract.launch import grid_of, launch_plan, most_tiles
from subtile.contract.problem_type import STATED_KEYS, ProblemType
from subtile.contract.signature import arguments
from subtile.contract.solution import DEFAULTS
from subtile.contract.speed_terms import terms_of
from subtile.contract.unit import Sizes
from subtile.geometry import Infeasible, plan
from subtile.index import Entry, digest, read_index
from subtile.runtime.call import Call, DeviceMemory, Scratch, Tensor, launches
from subtile.runtime.problem import CHOICES, Problem
from subtile.runtime.selection import Ranked, Selector
from subtile.target import ELEMENTS, INTEGER_OUTPUTS, TARGETS
from tests.c_runtime.binding import SCRATCH, UNSUPPORTED, ZEROS, Failure, call_of, write_library
from tests.kernels import random_epilogue, random_solution
from tests.synthetic import sweep

PREFERRED = [(64, 64, 256), (4096, 16, 1024), (512, 512, 512)]


def random_kernels(target, seeds):
    """Each seed gives rivals for one type of problem."""
    for seed in range(seeds):
        draw, base = random.Random(seed), (random_solution, random_epilogue)[seed % 2](seed, targets=[target])
        for _ in range(6):
            split_k = draw.choice([1, 1, 1, 2, 8])
            tile = tuple(side * draw.choice([1, 1, 2]) for side in base.tuning.tile)
            try:
                yield plan(
                    base.with_keys(tile=tile, split_k=split_k, stream_k=split_k == 1 and draw.random() < 0.4)
                ).info
            except Infeasible:
                continue


def shipped_kernels(folder, *targets):
    options = Options(project=Path(__file__).parents[2], out=folder, targets=targets, jobs=1)
    with Session(options, read_only=True) as session:
        kernels = [kernel.info for shard in session.manifest.shards for kernel in shard.kernels]
    # C launches only GEMMs, and takes arrays of pointers where Python takes the matrices and makes those.
    return [
        x for x in kernels if x.solution.problem.kernel == "gemm" and not x.solution.problem.pointer_array
    ]


def entries_of(kernels, draw):
    for info in {info.solution.name: info for info in kernels}.values():
        file = f"{draw.randrange(5)}.co"
        preferred = [draw.choice(PREFERRED) + draw.choice([(), (), (32,)])] if draw.random() < 0.3 else []
        yield Entry(info, file, digest(file.encode()), 100, tuple(preferred))


def random_type(solution, draw):
    """Mostly one that the solution serves."""
    kind = solution.problem.settled()
    for key, default in ((key, DEFAULTS[key]) for key in STATED_KEYS if key in DEFAULTS):
        if draw.random() < 0.15 and kind.key(key) != default:
            kind = kind.with_keys(**{key: default})
        elif default is False and draw.random() < 0.01:
            kind = kind.with_keys(**{key: True})
    others = CHOICES | {"bias_axis": "mn", "large_groups": [False, kind.a == "u4"]}
    for key in ("layout", "bias", "activation", "scale", "bias_axis", "large_groups"):
        if draw.random() < (0.5 if solution.key(key) == ANY or key == "large_groups" else 0.03):
            kind = kind.with_keys(**{key: draw.choice(others[key])})
    rules = {conflict.key for conflict in conflicts(kind)}
    is_sound = not rules & {"activation", "bias", "aux"}
    return kind if is_sound else random_type(solution, draw)


def random_sizes(kind, draw):
    def size():
        multiple = draw.choice([1, 32, 256])
        return max(int(2 ** draw.uniform(0, draw.choice([10, 14, 14, 14, 14, 24]))) // multiple, 1) * multiple

    m, n, k = draw.choice(PREFERRED) if draw.random() < 0.1 else (size(), size(), size())
    if draw.random() < 0.03 and not kind.epilogue.amax and kind.epilogue.bias_gradient == "none":
        m, n, k = draw.sample([m, n, 0], 3)
    return m, n, k, 1 if kind.epilogue.bias_gradient == "d" else draw.choice([1, 1, 1, 2, 7, 3000])


class Trial:
    """One random problem, as each runtime takes it."""

    def __init__(self, kind, draw):
        self.kind, self.draw, self.sizes = kind, draw, random_sizes(kind, draw)
        dense = Problem.dense(kind, *self.sizes)
        self.alpha, self.beta = draw.choice([1, -3, 0]), 0 if kind.epilogue.gate else draw.choice([0, 2])
        if kind.d not in INTEGER_OUTPUTS:
            self.alpha *= draw.random()
        self.tensors = {"a": self.tensor(dense.ld_a), "b": self.tensor(dense.ld_b), "d": self.tensor(dense.m)}
        self.tensors["c"] = self.tensor(dense.m) if self.beta else Tensor(None, dense.m)
        self.numbers = (
            {"activation_alpha": -2, "activation_beta": 6} if kind.epilogue.activation == "clamp" else {}
        )
        parameters = [x for each in operations_for(kind.epilogue, kind.d, False) for x in each.parameters]
        for each in parameters:
            if each.extent == "matrix":
                self.tensors[each.name] = self.tensor(dense.m)
            elif draw.random() < 0.9:
                self.tensors[each.name] = Tensor(
                    self.tensor(0).memory, 0, 8 * (each.name == "bias" and dense.batch > 1)
                )
        for name in (x for x in "ab" if ELEMENTS[kind.key(x)].bits < 8):  # their strides must be whole bytes
            memory, ld, batch_stride = self.tensors[name]
            self.tensors[name] = Tensor(memory, round_up(ld, 4), batch_stride // 4 * 4)
        like_d = "c", "d", *(each.name for each in parameters if each.extent == "matrix")
        ld_d = max(self.tensors[name].ld for name in like_d)
        self.problem = dense._replace(ld_a=self.tensors["a"].ld, ld_b=self.tensors["b"].ld, ld_d=ld_d)
        if kind.grouped == "experts":
            self.problem = self.problem._replace(rows_of_b=random_sizes(kind, draw)[1])
            self.numbers["rows_of_b"] = self.problem.rows_of_b
            indices = draw.sample(["gather", "scatter"], draw.randrange(3))
            self.tensors |= {name: Tensor(self.tensor(0).memory) for name in indices}

    def tensor(self, rows):
        ld = rows + self.draw.choice([0] * 60 + [1, 8, 40] * 10 + [1 << 24])
        return Tensor(DeviceMemory(self.draw.randrange(1, 1 << 47)), ld, self.draw.randrange(1, 1 << 32))

    def suit(self, info):
        """Adds what only the chosen kernel says that it needs."""
        for name in "ab":
            if tiling := info.tiling(name):
                padded = round_up(self.problem.k, tiling.groups * tiling.run)
                self.tensors[name] = self.tensors[name]._replace(ld=padded)
        for each in filter(None, scale_arrays(info.solution)):
            self.tensors[each.name] = self.tensor(ceil_div(self.problem.k, each.k_per_item))
        if self.kind.a == "u4" and self.draw.random() < 0.7:
            self.numbers["group_shift"] = self.draw.choice([7, 8] if self.kind.large_groups else [5, 6])
        for each in arguments(info.solution):
            if each.source is Source.CALLER and each.name not in (
                *Call._fields,
                *self.tensors,
                *self.numbers,
            ):
                if each.kind == "pointer":
                    self.tensors[each.name] = Tensor(self.tensor(0).memory)
                else:
                    self.numbers[each.name] = self.draw.randrange(1, 8)

    def for_python(self, compute_units):
        steps = {
            f"step_scale_{x}": int(self.kind.epilogue.scale == "vector" and f"scale_{x}" in self.tensors)
            for x in "ab"
        }
        numbers = self.kind.epilogue.codes() | steps | self.numbers
        return Call(
            *self.sizes, self.alpha, self.beta, self.tensors, numbers=numbers, compute_units=compute_units
        )

    def for_c(self):
        given = {name: (x.memory.address if x.memory else 0, *x[1:]) for name, x in self.tensors.items()}
        matrices, numbers = {name: given.pop(name) for name in "abcd"}, dict(self.numbers)
        for name, (_, *strides) in given.items():
            numbers |= {
                f"{what}_{name}": x for what, x in zip(("ld", "batch_stride"), strides, strict=True) if x
            }
        pointers = {name: address for name, (address, _, _) in given.items()}
        return call_of(*self.sizes, self.alpha, self.beta, pointers, numbers, **matrices)


def python_choice(selector, problem):
    """Python repeats a scalar scale on the host for a kernel that takes vectors, which C cannot."""
    choice = selector.choose(problem)
    if not isinstance(choice, Ranked):
        return None
    if (problem.kind.epilogue.scale, choice.entry.info.solution.epilogue.scale) != ("scalar", "vector"):
        return choice
    return next(
        (x for x in selector.explain(problem)[0] if x.entry.info.solution.epilogue.scale != "vector"), None
    )


def assert_same_launches(found, expected, choice):
    """Python allocates its scratch memory, so there C's pointers need only be consistent and in bounds."""
    assert [x[:3] for x in found] == [(x.kernel, x.workgroups, x.threads) for x in expected]
    places = {}
    for ours, theirs in zip(found, expected, strict=True):
        packed = b""
        for value in theirs.arguments:
            if isinstance(value, Scratch):
                address = int.from_bytes(ours.arguments[len(packed) :][:8], "little")
                value = DeviceMemory(places.setdefault(value, address))
            packed += value if isinstance(value, bytes) else value.address.to_bytes(8, "little")
        assert ours.arguments == packed
    for memory, address in places.items():
        start, size = (ZEROS, choice.zeros_bytes) if memory.zeroed else (SCRATCH, choice.scratch_bytes)
        assert start <= address <= start + size - memory.size and address % 16 == 0
    for (x, first), (y, second) in combinations(places.items(), 2):
        assert first + x.size <= second or second + y.size <= first


def compare(runtime, gemm_for, selector, trial):
    """Returns what became of the problem."""
    chosen = python_choice(selector, trial.problem)
    if chosen is None:
        with pytest.raises(Failure) as refusal:
            runtime.select(gemm_for(trial.kind), trial.for_c())
        assert refusal.value.status == UNSUPPORTED, refusal.value
        return "refused"
    gemm, info = gemm_for(trial.kind), chosen.entry.info
    assert runtime.select(gemm, trial.for_c()).solution.decode() == chosen.entry.name
    assert runtime.query(gemm, trial.for_c(), "microseconds") == chosen.microseconds
    trial.suit(info)
    call, (m, n, _, batch) = trial.for_c(), trial.sizes
    # Python takes such a batch a part at a time.
    if launch_plan(info).values(Sizes(m, n, 0, batch))["tiles"] > most_tiles(info):
        with pytest.raises(Failure, match="a part of the batch"):
            runtime.launch(gemm, call)
        return "too large for one launch"
    expected = launches(info, trial.for_python(selector.compute_units))
    assert_same_launches(runtime.launch(gemm, call), expected, runtime.select(gemm, call))
    return launch_plan(info).schedule


def agree(runtime, folder, kernels, problems):
    draw, target, outcomes = random.Random(0), kernels[0].solution.target, Counter()
    entries = list(entries_of(kernels, draw))
    index = read_index(write_library(folder / target, entries, rows_per_table=4))
    for units in (TARGETS[target].compute_units, 32):
        selector = Selector(index, compute_units=units)
        with runtime.opened(folder, target, units) as library:

            @cache
            def gemm_for(kind, library=library):
                return runtime.gemm(library, " ".join(word(key, kind.key(key)) for key in STATED_KEYS))

            for _ in range(problems // 10):
                kind = random_type(draw.choice(entries).info.solution, draw)
                outcomes.update(compare(runtime, gemm_for, selector, Trial(kind, draw)) for _ in range(5))
    print(target, len(entries), "solutions:", dict(outcomes))
    assert 0 < outcomes["refused"] < problems / 2
    return outcomes.keys()


def test_on_random_kernels(runtime, tmp_path):
    assert agree(runtime, tmp_path, list(random_kernels("gfx950", 20)), 600) >= {"one_tile", "stream_k"}


@pytest.mark.slow
@pytest.mark.parametrize("target", ["gfx950", "gfx942", "gfx1201"])
def test_on_ten_thousand_problems_with_the_shipped_kernels_too(runtime, tmp_path, target):
    kernels = [*shipped_kernels(tmp_path / "out", target), *random_kernels(target, 150)]
    assert agree(runtime, tmp_path, kernels, 10_000) >= {launch_plan(info).schedule for info in kernels}


def test_among_many_rivals_and_more_sizes_than_are_remembered(runtime, tmp_path):
    selector, draw = Selector(read_index(write_library(tmp_path, sweep(300), 170))), random.Random(0)
    sizes = [[draw.randrange(1, 9000) for _ in "mnk"] for _ in range(2500)]
    with runtime.opened(tmp_path) as library:
        gemm = runtime.gemm(library, "a=bf16 b=bf16 d=bf16 layout=TN")
        first, again = (
            [runtime.select(gemm, call_of(*x)).solution for x in order] for order in (sizes, sizes[::-1])
        )
    assert first == again[::-1]
    kind = ProblemType("bf16", "bf16", "bf16", "TN")
    assert first[::10] == [selector.choose(Problem.dense(kind, *x)).entry.name.encode() for x in sizes[::10]]
    assert len(set(first)) > 10


@pytest.mark.slow
def test_every_kernel_of_a_form_traces_alike(tmp_path):
    """A form is traced from whichever comes first, which must not show in the index."""
    drafts, kernels = {}, [*shipped_kernels(tmp_path), *random_kernels("gfx942", 60)]
    for info in kernels:
        draft = specialisations._trace(Kernel(info, grid_of(info), terms_of(info)))
        assert drafts.setdefault(specialisations.specialisation_of(info), draft) == draft, info.solution.name
    assert len(drafts) < len(kernels) / 2
