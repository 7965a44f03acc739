import itertools
from math import prod

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from subtile.contract.kernel import Tiling
from subtile.contract.tiled import Level, TiledLayout, operand_layout, scale_layout


@st.composite
def layouts(draw):
    shape = draw(st.lists(st.integers(1, 9), min_size=1, max_size=3))
    order = []
    for axis in range(len(shape)):
        radices = draw(st.lists(st.integers(2, 3), max_size=4 - len(shape)))
        order += [(axis, prod(radices[:count])) for count in range(len(radices) + 1)]
    return TiledLayout.dense(shape, draw(st.permutations(order)))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(layouts())
def test_a_dense_layout_is_a_bijection_that_the_packer_follows(layout):
    offsets = [layout.offset(*at) for at in itertools.product(*map(range, layout.padded_shape))]
    assert sorted(offsets) == list(range(layout.size))
    array = np.arange(prod(layout.shape)).reshape(layout.shape)
    packed = layout.pack(array, fill=-1)
    assert all(packed[layout.offset(*at)] == array[at] for at in np.ndindex(layout.shape))
    assert (packed == -1).sum() == layout.size - array.size
    assert np.array_equal(layout.unpack(packed), array)


def test_scales_lie_where_hipblaslt_puts_them():
    layout, blocks = scale_layout(33, 9), 16
    assert layout.padded_shape == (64, blocks)
    for r, c in np.ndindex(64, blocks):
        inside = c % 4 * 64 + r % 16 * 4 + c // 4 % 2 * 2 + r // 16 % 2
        assert layout.offset(r, c) == r // 32 * 32 * blocks + c // 8 * 256 + inside


@pytest.mark.parametrize("tiling", [Tiling(16, 4, 8), Tiling(32, 2, 16), Tiling(64, 1, 4), Tiling(4, 16, 1)])
def test_a_tiled_operand_is_in_the_order_that_tiling_documents(tiling):
    rows, groups, run = tiling
    matrix = np.arange(2 * rows * 3 * groups * run).reshape(2 * rows, -1)
    documented = matrix.reshape(2, rows, 3, groups, run).transpose(0, 2, 3, 1, 4).ravel()
    assert np.array_equal(operand_layout(tiling, *matrix.shape).pack(matrix), documented)


def test_strides_may_leave_gaps():
    layout = TiledLayout((5,), (Level(axis=0, step=2, extent=3, stride=10), Level(0, 1, 2, 3)))
    packed = layout.pack(np.arange(1, 6))
    assert {int(place): int(packed[place]) for place in np.flatnonzero(packed)} == {
        0: 1,
        3: 2,
        10: 3,
        13: 4,
        20: 5,
    }


def test_bounds():
    layout = scale_layout(33, 9)
    assert layout.contains(32, 8)
    assert not layout.contains(33, 0)
    assert not layout.contains(0, -1)
    with pytest.raises(IndexError):
        layout.offset(64, 0)
    with pytest.raises(ValueError, match="does not fit"):
        layout.pack(np.zeros((33, 8)))


@pytest.mark.parametrize("order", [[(0, 2)], [(0, 6), (0, 4), (0, 1)], []])
def test_steps_must_nest(order):
    with pytest.raises(ValueError, match="axis 0"):
        TiledLayout.dense((12,), order)
