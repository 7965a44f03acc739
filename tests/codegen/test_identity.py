"""Different parameters give different code and different names, and nothing else changes the code."""

import subprocess
import sys

import pytest

from subtile.codegen.generator import Generator
from subtile.codegen.template_files import builtin_texts, templates_of
from subtile.contract.operations.own import Own
from subtile.contract.solution import KEYS
from subtile.geometry import plan
from subtile.toolchain.elf import Elf
from tests.kernels import code_object_of, code_of, solution

BASE = solution("gfx950 fp8 bf16 TN 128x128x256 2x2")
CHANGES = {
    "a": "bf8",
    "b": "bf8",
    "d": "f16",
    "layout": "NN",
    "tile": (128, 64, 256),
    "waves": (1, 4),
    "mfma": (32, 32, 64),
    "read_a": "2x2",
    "read_b": "2x2",
    "local_read_a": "1x2",
    "local_read_b": "1x2",
    "subtile_count_a": 4,
    "subtile_count_b": 4,
    "subtile_stride_a": 1,
    "subtile_stride_b": 1,
    "lds_buffers": 1,
    "source_swap": True,
    "tiled_a": True,
    "tiled_b": True,
    "plain_scales": True,
    "large_groups": True,
    "stream_k": True,
    "column_scale": True,
    "grouped": "experts",
    "waves_k": 2,
    "split_k": 2,
    "bias": "f32",
    "activation": "relu",
    "scale": "scalar",
    "fragments": (("epilogue", "f.py:f"),),
    "bias_axis": "n",
    "aux": "f16",
    "abi": "native",
    "kernel": "row_sums",
    "bias_gradient": "a",
    **dict.fromkeys(("scale_cd", "alpha_vector", "gradient", "amax", "gate", "residual"), True),
}
GEOMETRY = {
    f"{key}_{name}": value
    for name in "ab"
    for key, value in {
        **dict.fromkeys(("read_tag", "local_read_tag"), "mine"),
        **dict.fromkeys(("load_shape", "scale_shape"), (2, 1)),
        **dict.fromkeys(("load_width", "local_read_width"), 8),
        "scale_read": "lds",
    }.items()
} | {"store_shape": (2, 1), "store_width": 8, "subtile_d": 2, "load_tag_c": "mine", "store_tag": "mine"}
MEMORY = {"dies": 6, "tile_band": 4, "stagger": 8, "stagger_stride": 512}
MEMORY |= {f"cache_{name}": "nt" for name in "abcd"}
MEMORY |= {"preload_arguments": False, "prefetch_instructions": False}
OWN = {
    "source": "other.s",
    "symbol": "f",
    "arguments": ((0, "a"),),
    "grid": ("m", "1", "1"),
    "dynamic_lds": 4,
}
OWN |= {"limits": (("min_k", 1),), "tiling_a": (16, 4, 8), "tiling_b": (16, 4, 8), "waive": ("hazard",)}


def machine_code(candidate):
    elf = Elf(code_object_of(candidate))
    return elf.contents(elf.symbols[candidate.name])


def test_each_key_changes_the_name():
    changes = CHANGES | GEOMETRY | MEMORY | {"templates": "mine", "label": "swap"}
    changes |= {"small_groups": True, "compute": "bf16", "pointer_array": True, "quantize": "mx"}
    assert {*changes, *OWN} == set(KEYS) - set(Own.keys)
    sources = {BASE.with_keys(**{"source": "k.s"} | dict(each)).name for each in [(), *zip(OWN.items())]}
    assert len(sources | {BASE.name}) == len(OWN) + 2
    names = {BASE.with_keys(**{key: value}).name for key, value in changes.items()}
    assert len(names | {BASE.name}) == len(changes) + 1


def test_names_stay_as_released():
    assert BASE.name == "gemm_fp8_bf16_TN_128x128x256_w2x2"
    assert BASE.with_keys(**CHANGES | {"fragments": (), "kernel": "gemm"}).name == (
        "gemm_bf8_f16_NN_128x64x256_w1x4_mi32x32x64_gra2x2_grb2x2_lra1x2_lrb1x2_sca4_scb4_ssa1_ssb1"
        "_buf1_swap_tiledb_sk2_biasf32_relu_scalescalar_alongn_scalecd_alphavec_auxf16_grad_bgrada_amax_gate_res"
        "_plainscales_largegroups_streamk_experts_wk2_tileda_colscale_abinative"
    )


@pytest.mark.parametrize(
    ("key", "tags"),
    [
        ("read_a", ("1x1", "1x2", "2x2", "4x2", "TLU1", "direct")),
        ("local_read_a", ("1x1", "1x2", "2x2", "TLU1")),
    ],
)
def test_each_tag_has_its_template_and_its_own_machine_code(key, tags):
    base = solution("gfx950 bf16 bf16 TN 128x128x64 2x2")
    tagged = {tag: base.with_keys(**{key: tag}, layout="NN" if tag == "TLU1" else "TN") for tag in tags}
    assert len({machine_code(each) for each in tagged.values()}) == len(tags)
    for tag, each in tagged.items():
        name = f"{'global' if key == 'read_a' else 'local'}_read/{tag}.s.j2"
        assert name in templates_of(plan(each))
        texts = builtin_texts()
        texts[name] = texts.get(name, texts[name.replace(tag, "RxK")]) + "s_setprio 2\n"
        assert "s_setprio 2" in Generator(texts, {}).render(each)[0].code


def test_code_does_not_depend_on_what_was_generated_before():
    text = "gfx950 f16 bf16 NT 96x64x64 2x2"
    for other in (
        "gfx950 bf16 bf16 NT 96x64x64 2x2",
        "gfx942 f16 bf16 NT 96x64x64 2x2",
        "gfx950 f16 f32 NN 96x64x64 2x2",
    ):
        code_of(solution(other))
    script = f"from tests.kernels import *; print(code_of(solution({text!r})), end='')"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == code_of(solution(text))
