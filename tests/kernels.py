"""Solutions written in one line, random solutions, and kernels generated without a build."""

import random
from functools import cache

from subtile.codegen.generator import Generator
from subtile.codegen.template_files import builtin_texts
from subtile.contract.problem_type import ProblemType
from subtile.contract.solution import Solution
from subtile.geometry import plan
from subtile.target import ELEMENTS, OUTPUT_ELEMENTS, TARGETS, matrix_ops
from subtile.toolchain import build_code_object, listing
from subtile.verify import verify_kernel

WAVE_GROUPS = [(m, n) for m in range(1, 9) for n in range(1, 9) if m * n <= 8] + 6 * [(2, 2)] + [(4, 4)]


def solution(text, **keys):
    """From "target a[,b] d layout tile waves", as in "gfx950 bf16 f32 TN 64x64x64 2x2"."""
    target, inputs, d, layout, tile, waves = text.split()
    a, _, b = inputs.partition(",")
    return Solution.of(target, a, b or a, d, layout, shape(tile), shape(waves), **keys)


def shape(text):
    return tuple(map(int, text.split("x")))


@cache
def generator():
    return Generator(builtin_texts(), {})


def code_of(solution):
    return generator().render(solution)[0].code


def code_object_of(solution):
    return build_code_object(listing(generator().render(solution), solution.target), solution.target)


def verdict_of(solution):
    return verify_kernel(plan(solution).info, code_object_of(solution))


def random_epilogue(seed, **where):
    """A small tile with any of the epilogue's keys, which need not go together."""
    draw = random.Random(seed)
    base = random_solution(seed, **where)
    units = [min(base.tuning.tile[axis] // base.tuning.waves[axis], 64) for axis in (0, 1)]
    waves = draw.choice([(1, 1), (2, 1), (1, 2), (2, 2)])
    keys = {"waves": waves, "tile": (units[0] * waves[0], units[1] * waves[1], base.tuning.tile[2])}
    choices = {
        "activation": ["relu", "gelu", "silu", "sigmoid", "clamp", "any", "any"],
        "bias": ["f32", "bf16", "f16", "any"],
        "scale": ["scalar", "vector", "any"],
        "aux": ["f32", "bf16", "f16"],
    }
    keys |= {key: draw.choice(values) for key, values in choices.items() if draw.random() < 0.6}
    keys |= {key: draw.random() < 0.4 for key in ("scale_cd", "alpha_vector", "amax", "residual")}
    keys |= draw.choice(
        [
            {},
            {"bias_axis": draw.choice(["n", "any"]), "bias": draw.choice(["bf16", "any"])},
            {"gate": True, "aux": "none", "scale_cd": False},
            {"gradient": True, "activation": draw.choice(["gelu", "relu", "any"]), "aux": "bf16"},
            {"bias_gradient": draw.choice("abd"), "bias": draw.choice(["f16", "any"])},
        ]
    )
    if ELEMENTS[base.problem.a].is_mx or ELEMENTS[base.problem.b].is_mx:
        keys["scale"] = "none"
    kept = {
        key: base.key(key)
        for key in ("mfma", "tiled_a", "tiled_b", "source_swap", "split_k", "stream_k", "waves_k")
    }
    return Solution.of(base.target, *base.problem[:4], **kept, **keys)


def random_solution(seed, targets=("gfx950", "gfx950", "gfx942"), f64=False):
    """Types that go together and a tile of whole instructions. It may not fit, or pin illegal tags."""
    drawn = _random_tile(seed, targets, f64)
    return as_decode(drawn, seed) if seed % 5 == 4 else drawn


def as_decode(base, seed):
    """With any of the keys of decode kernels: K split among waves, and operands that skip LDS."""
    draw = random.Random(seed)
    waves_k = draw.choice(
        [n for n in (1, 2, 2, 3, 4, 8) if n * base.tuning.waves[0] * base.tuning.waves[1] <= 16]
    )
    keys = {"waves_k": waves_k, "tile": (*base.tuning.tile[:2], base.tuning.tile[2] * waves_k)}
    for name, k_contiguous in (("a", base.problem.layout[0] == "T"), ("b", base.problem.layout[1] == "N")):
        route = draw.choice(["lds", "tiled", *(2 * ["direct"] if k_contiguous else [])])
        is_gathered = (name, route, base.problem.grouped) == ("b", "tiled", "experts")
        if route != "lds" and base.tuning.mfma != "none" and not is_gathered:
            keys |= dict.fromkeys((f"local_read_{name}", f"subtile_stride_{name}", "lds_buffers"))
            keys |= {
                f"tiled_{name}": route == "tiled",
                f"read_{name}": "direct" if route == "direct" else None,
            }
    return base.with_keys(**keys)


def _units(target, a, b):
    return [op.shape for op in matrix_ops(target, a, b) if op.on_matrix_unit]


def random_dot_products(seed):
    """A few columns, or rows, on RDNA3, with any epilogue or any format of weights."""
    draw = random.Random(seed)
    base = random_epilogue(seed, targets=("gfx1100", "gfx1151"))
    wide, (waves_m, waves_n, waves_k) = draw.choice(["f16", "bf16"]), base.tuning.wave_group
    keys = {"a": wide, "b": wide, "d": draw.choice(["bf16", "f32"]), "tiled_a": False, "tiled_b": False}
    m, n = (draw.choice([32, 64]), draw.choice([2, 4, 6]))[:: draw.choice([1, 1, -1])]
    if draw.random() < 0.5:
        keys |= {"a": draw.choice(["u4", "u4", "nvfp4", "i8"]), "layout": "TN", "bias_gradient": "none"}
        keys |= dict.fromkeys(("large_groups", "source_swap"), keys["a"] == "u4" and m > n)
    if draw.random() < 0.2:
        keys |= {"grouped": "experts", "split_k": 1, "stream_k": False, "amax": False, "scale": "any"}
    return base.with_keys(**keys, mfma=None, tile=(m * waves_m, n * waves_n, 64 * waves_k))


def _random_tile(seed, targets, f64):
    draw = random.Random(seed)

    def sometimes(chance, choices, otherwise=None):
        return draw.choice(choices) if draw.random() < chance else otherwise

    target = draw.choice(targets)
    types = sorted(TARGETS[target].elements - {"i32"} - (set() if f64 else {"f64"}))
    a = draw.choice(types + 2 * ["bf16", "f16"])
    b = sometimes(0.5, [other for other in types if matrix_ops(target, a, other)] or [a], a)
    outputs = [
        d
        for d in OUTPUT_ELEMENTS
        if d in TARGETS[target].elements - {"f64"} and (d not in ("i32", "i8") or a == "i8")
    ]
    d = draw.choice([*outputs, "bf16", *(3 * ["i32"] if a == "i8" else [])])
    d = "f64" if a == "f64" else d
    block_scaled = bool(ELEMENTS[a].scaling or ELEMENTS[b].scaling)
    shapes = _units(target, a, b)
    mfma = sometimes(0.5, shapes if block_scaled or a == "xf32" else [*shapes, "none"])
    on_vector_alu = mfma == "none" or not shapes
    unit = (8, 8, 4) if on_vector_alu else mfma or draw.choice([s for s in shapes if s[:2] == (16, 16)])
    waves = draw.choice(WAVE_GROUPS)
    tiles = [draw.choice([1, 1, 2, 2, 3, 4, 4, 5, 6, 7, 8]) for _ in waves]
    tile = (
        *(
            side * count * (1 + (n - 1) * 16 // max(16, side))
            for side, count, n in zip(unit, waves, tiles, strict=False)
        ),
        unit[2] * draw.choice([1, 1, 2, 2, 3, 4, 8]),
    )
    layout = "TN" if block_scaled else draw.choice(["TN", "NN", "NT", "TT"])
    keys = {"mfma": mfma, "lds_buffers": sometimes(0.15, [1, 2, 3, 4])}
    if not on_vector_alu:
        keys |= {"tiled_b": draw.random() < 0.2, "source_swap": draw.random() < 0.2}
    for name, k_contiguous in (("a", layout[0] == "T"), ("b", layout[1] == "N")):
        if k_contiguous and not (name == "b" and keys.get("tiled_b")):
            keys[f"read_{name}"] = sometimes(0.25, ["1x1", "1x2", "2x2"])
            keys[f"local_read_{name}"] = sometimes(0.15, ["1x1", "1x2"])
            keys[f"subtile_stride_{name}"] = sometimes(0.08, [1, 2])
    keys["split_k"] = sometimes(0.15, [2, 3, 4, 16], 1)
    keys["stream_k"] = keys["split_k"] == 1 and seed % 7 == 3
    keys["grouped"] = "problems" if keys["split_k"] == 1 and seed % 7 == 5 and not block_scaled else "none"
    if keys["split_k"] == 1 and seed % 7 == 6 and layout[1] == "N" and not keys.get("tiled_b"):
        keys |= {"grouped": "experts", "plain_scales": bool(ELEMENTS[b].scaling)}
    if d == "f64":
        return Solution.of(target, a, b, d, layout, tile, waves, **keys)
    keys["activation"] = sometimes(0.3, ["relu"] if d in ("i32", "i8") else ["relu", "gelu", "silu"], "none")
    if d not in ("i32", "i8"):
        keys["bias"] = sometimes(0.3, ["f32", "bf16", "f16"], "none")
        if ELEMENTS[a].bits == 8 and not block_scaled:
            scales = ["any", "any"] if keys["grouped"] == "experts" else ["scalar", "vector"]
            keys["scale"] = sometimes(0.5, scales, "none")
    return Solution.of(target, a, b, d, layout, tile, waves, **keys)


def random_format(
    seed, targets=("gfx950", "gfx950", "gfx942", "gfx942", "gfx90a", "gfx1100", "gfx1151", "gfx1201")
):
    """Quantized or mixed inputs, by any route and with any schedule. It may not fit."""
    draw = random.Random(seed)
    target = draw.choice(targets)
    own = sorted(name for name in TARGETS[target].elements if ELEMENTS[name].largest)
    a, b, layout, keys = _random_inputs(draw, target, own)
    multiplied = ProblemType(a, b, "", layout, compute=keys.get("compute", "none")).compute_types
    shapes = _units(target, *multiplied)
    unit = draw.choice(shapes) if draw.random() < 0.3 else shapes[0]
    waves, waves_k = draw.choice([(1, 1), (2, 1), (1, 2), (2, 2), (4, 1)]), draw.choice([1, 1, 1, 2])
    sides = (
        side * count * draw.choice([1, 1, 2, 3, 4][: 2 + 48 // side])
        for side, count in zip(unit, waves, strict=False)
    )
    tile = *sides, max(unit[2], draw.choice([32, 64, 96, 128, 128, 256])) * waves_k
    keys |= {"mfma": unit, "waves_k": waves_k, "source_swap": draw.random() < 0.1}
    keys |= draw.choice([{}, {}, {"split_k": draw.choice([2, 3])}, {"stream_k": True}])
    keys |= draw.choice([{}, {"gate": True, "activation": "silu"}, {"residual": True}])
    for name, letter, along_k in zip("ab", layout, "TN", strict=True):
        keys |= draw.choice(
            [{}, {}, {}, {f"tiled_{name}": True}, {f"read_{name}": "direct"} if letter == along_k else {}]
        )
    if a == "u4" and draw.random() < 0.4:
        keys |= {"large_groups": True, "source_swap": True}
    elif a in ("u4", "u8"):
        keys["small_groups"] = draw.random() < 0.5
    return Solution.of(target, a, b, draw.choice(["bf16", "f32"]), layout, tile, waves, **keys)


def _random_inputs(draw, target, own):
    """`own` has the target's 8-bit floats."""
    kinds = ["groups", "groups", "microscaled", "narrow", "widened blocks", "both widened", "w4a8"]
    kind = draw.choice(
        kinds + ["block", "narrowed"] * bool(own) + ["mx"] * ("mxfp4" in TARGETS[target].elements)
    )
    wide, any_layout = draw.choice(["bf16", "f16"]), draw.choice(["TN", "TN", "NN", "NT", "TT"])
    microscaled, narrow = draw.choices(["mxfp4", "nvfp4", "mxfp8"], k=2), draw.choice(["i8", "fp8", *own])
    order, scale = draw.choice([1, 1, -1]), {"scale": draw.choice(["none", "any"])}
    match kind:
        case "groups":
            return draw.choice(["u4", "u4", "u8"]), wide, "TN", {}
        case "microscaled":
            return *(microscaled[0], wide)[::order], "TN", {}
        case "narrow":
            return *(draw.choice([narrow, narrow, "bf8"]), wide)[::order], any_layout, scale
        case "widened blocks":
            return *(narrow, wide)[::order], "TN", {"scale": "block"}
        case "both widened":
            b, keys = draw.choice(
                [(microscaled[1], {"plain_scales": order > 0}), ("fp8", {"scale": "block"})]
            )
            return draw.choice([microscaled[0], "u8", "fp8"]), b, "TN", keys | {"compute": wide}
        case "w4a8":
            return "u4", narrow, "TN", scale | {"compute": wide}
        case "block":
            return *draw.choices(own, k=2), "TN", {"scale": "block"}
        case "narrowed":
            types = draw.choices(own, k=2)
            return (
                "f16",
                draw.choice(["f16", types[1]]),
                any_layout,
                {"compute": "x".join(dict.fromkeys(types))},
            )
    return "mxfp4", draw.choice(["mxfp4", "mxfp6", "mxfp8"]), "TN", {"plain_scales": True}
