"""Random solutions over the keys of the subtile geometry, and templates for the tags that they name."""

import random

from subtile.contract.solution import Solution
from subtile.target import ELEMENTS, TARGETS, matrix_ops

MX_TYPES = ("mxfp4", "mxfp4", "mxfp4", "mxfp6", "mxbf6", "mxfp8", "mxbf8")
_STOCK = {
    "global_read": '"global_read/base.s.j2" if groups is defined else "global_read/direct.s.j2"',
    "local_read": '"local_read/TLU1.s.j2"',
    "load": '"load/base.s.j2"',
    "store": '"store/base.s.j2"',
}
TAG_TEMPLATES = {
    f"{folder}/mine.s.j2": f'{{% set policy = "nt" %}}{{% include {stock} %}}'
    for folder, stock in _STOCK.items()
}


def random_geometry(seed):
    """A small tile with several of its shapes, widths and routes pinned. They need not go together."""
    draw = random.Random(seed)
    base = _random_tile(draw)
    return with_random_geometry(base, base.tuning.mfma, draw)


def with_random_geometry(base, unit, draw):
    """Pin some keys of a solution whose instruction has the shape `unit`."""
    lanes = TARGETS[base.target].wave_size
    wave_tiles = [base.tuning.tile[axis] // (unit[axis] * base.tuning.wave_group[axis]) for axis in range(3)]

    def factor(count):
        """A divisor, but now and then any number."""
        return draw.choice([n for n in range(1, count + 1) if count % n == 0 or draw.random() < 0.02])

    def some(chance, **keys):
        return {key: value for key, value in keys.items() if draw.random() < chance}

    keys = some(0.25, store_width=draw.choice([1, 2, 4, 4, 4, 8, 8, 16]), subtile_d=factor(wave_tiles[0]))
    keys |= some(0.2, store_tag="mine", load_tag_c="mine")
    keys |= some(0.12, lds_buffers=draw.choice([1, 2, 3]), source_swap=True)
    sides = []
    for axis, name in enumerate("ab"):
        along_k, is_mx = base.problem.layout[axis] == "TN"[axis], ELEMENTS[base.key(name)].is_mx
        along_line = draw.choice([1, 2, 2, 4, 4, 8, 16, 32])
        blocks = base.tuning.tile[axis] // unit[axis], base.tuning.tile[2] // unit[2]
        own = some(0.6, read=f"{factor(blocks[0])}x{factor(blocks[1])}")
        own |= some(0.4, local_read=f"{factor(wave_tiles[axis])}x{factor(wave_tiles[2])}")
        own |= some(0.25, load_width=draw.choice([4, 8, 16]), read_tag="mine", local_read_tag="mine")
        own |= some(0.2, load_shape=(lanes // along_line, along_line)[:: 1 if along_k else -1])
        own |= some(0.2 * along_k, local_read_width=draw.choice([4, 4, 8]))
        own |= some(0.05 * along_k, subtile_stride=draw.choice([1, 2]))
        own |= some(0.6 * is_mx, scale_read="lds")
        if along_k and draw.random() < 0.06:
            own = {"read": "direct", "read_tag": "mine"}
        own |= some(0.25 * is_mx, scale_shape=draw.choice([(1, 1), (1, 1), (2, 1), (2, 2)]))
        keys |= {f"{key}_{name}": value for key, value in own.items()}
        can_interleave = not is_mx and (along_k or base.target != "gfx950")
        sides.append(
            draw.choice([n for n in (1, 2, 4) if wave_tiles[axis] % n == 0]) if can_interleave else 1
        )
    return base.with_keys(**keys, **some(0.4, store_shape=tuple(sides)))


def _random_tile(draw):
    target = draw.choice([*5 * ["gfx950"], "gfx942", "gfx942", "gfx90a", "gfx1100", "gfx1201"])
    plain = sorted(TARGETS[target].elements & {"bf16", "f16", "i8", "fp8", "fp8_fnuz", "f32", "f64"})
    a = b = draw.choice([name for name in (*plain, "bf16") if matrix_ops(target, name, name)])
    shapes, is_mx = [atom.shape for atom in matrix_ops(target, a, b)], True
    if target == "gfx950" and draw.random() < 0.6:
        a, b = draw.choice(MX_TYPES), draw.choice([*MX_TYPES, "fp8"])
        shapes = [atom.shape for atom in matrix_ops(target, a, b)]
    elif a in ("bf16", "f16") and draw.random() < 0.25:
        a = "mxfp4"
    else:
        is_mx = False
    a, b = (a, b) if draw.random() < 0.7 else (b, a)
    unit = shapes[0] if draw.random() < 0.7 else draw.choice(shapes)
    waves, waves_k = (
        draw.choice([(1, 1), (2, 1), (1, 2), (2, 2), (2, 2), (3, 1)]),
        draw.choice([1, 1, 1, 1, 2]),
    )
    counts = [1, 2, 2, 2, 3, 4, 4, 6] if max(unit[:2]) <= 16 else [1, 2, 3]
    sides = [side * count * draw.choice(counts) for side, count in zip(unit, waves, strict=False)]
    depth = draw.choice([128, 256, 256, 256, 512]) if is_mx else unit[2] * draw.choice([1, 2, 2, 3, 4, 6])
    d = "f64" if a == "f64" else "i32" if a == "i8" else draw.choice(["bf16", "bf16", "f16", "f32"])
    keys = draw.choice([{}, {}, {}, {"split_k": 2}, {"stream_k": True}])
    if d not in ("f64", "i32"):
        keys |= draw.choice([{}, {}, {"gate": True, "activation": "silu"}, {"residual": True, "bias": "f32"}])
    layout, tile = draw.choice(["TN", "NN", "NT", "TT"]), (*sides, depth * waves_k)
    return Solution.of(target, a, b, d, layout, tile, waves, mfma=unit, waves_k=waves_k, **keys)
