"""Symbolic values simplify without changing what they are worth."""

import operator
import random

from subtile.codegen.symbolic import symbol
from subtile.isa import s, v

OPERATIONS = {"div": operator.floordiv, "mod": operator.mod, "mul": operator.mul, "xor": operator.xor}


def worth(value, registers):
    if isinstance(value, int):
        return value
    total = value.constant
    for atom, factor in value.terms:
        if atom.kind == "register":
            total += factor * registers[atom.left]
        else:
            total += factor * OPERATIONS[atom.kind](worth(atom.left, registers), worth(atom.right, registers))
    return total


def random_mapping(draw, depth):
    if depth == 0:
        which = draw.randrange(2)
        return lambda *inputs: inputs[which]
    left, right = random_mapping(draw, depth - 1), random_mapping(draw, draw.randrange(depth))
    constant = draw.choice([1, 2, 3, 4, 6, 8, 16, 24, 64, 128])
    if draw.random() < 0.35:
        combine = draw.choice([operator.add, operator.add, operator.xor])
        return lambda *inputs: combine(left(*inputs), right(*inputs))
    apply = draw.choice([operator.add, operator.mul, operator.floordiv, operator.mod])
    return lambda *inputs: apply(left(*inputs), constant)


def test_a_mapping_gives_the_same_symbolically_as_on_integers():
    draw = random.Random(0)
    for _ in range(1500):
        mapping = random_mapping(draw, 5)
        value = mapping(symbol(v(0), 64), symbol(s(0), 6))
        for lane, wave in [(63, 5), *((draw.randrange(64), draw.randrange(6)) for _ in range(5))]:
            assert worth(value, {v(0): lane, s(0): wave}) == mapping(lane, wave)
            assert isinstance(value, int) or mapping(lane, wave) <= value.most


def test_what_cannot_vary_cancels():
    lane = symbol(v(0), 64)
    assert (lane * 16 + 1024) // 128 == lane // 8 + 8
    assert (lane * 16) % 16 == lane // 64 == 0
