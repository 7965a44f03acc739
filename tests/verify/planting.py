"""Plant one fault in a kernel's finished assembly, and ask the verifier and a much wider run about it."""

import hashlib
import random
import re
from collections import defaultdict
from functools import cached_property
from typing import NamedTuple
from unittest.mock import patch

from subtile import emulator
from subtile.codegen.epilogue.ops import OPS
from subtile.codegen.generator import Generator
from subtile.codegen.template_files import builtin_texts
from subtile.geometry import plan
from subtile.toolchain import build_code_object, listing
from subtile.verify import verifier, verify_kernel
from subtile.verify.reference import Expected
from tests.verify.wider_run import wider_cases

SETTLED = ("caught", "same bits", "within the bound")

# Patterns and their replacements. RDNA spells some opcodes with `_co` or `_nc`.
_FOR_INTEGERS = {
    "a lost carry": (r"^s_add(?:c|(_co)_ci)_u32", r"s_add\1_u32"),
    "a lost high word": (r"^s_mul_hi_u32 (\w+),.*", r"s_mov_b32 \1, 0"),
    "a 24-bit product": (r"^v_mul_lo_u32", "v_mul_u32_u24_e64"),
    "minus for plus": (r"^([sv])_add((?:_co|_nc)?_[iu]32)", r"\1_sub\2"),
    "the larger for the smaller": (r"^([sv])_min(_[iu]32)", r"\1_max\2"),
    "< for <=": (r"^([sv]_cmp_[lg])e(_[iu]32)", r"\1t\2"),
    "<= for <": (r"^([sv]_cmp_[lg])t(_[iu]32)", r"\1e\2"),
    "a constant too large": (
        r"^(?!s_wait|s_nop|s_load)([sv]_\w+ \w+,.*? )(\d+)(?=,|$)",
        lambda x: f"{x[1]}{int(x[2]) + 1}",
    ),
    "an offset too small": (r"(offset:)([1-9]\d*)\b", lambda x: f"{x[1]}{max(0, int(x[2]) - 4)}"),
    "a scalar kept in 8 bits": (r"^s_(?:add|sub|mul|lsh)\w+32 (s\d+),.*", r"\g<0>\ns_sext_i32_i8 \1, \1"),
    "dropped": (r"^(?:[sv]_(?:add|sub|mul|lsh|and|xor|min|max|csel)|buffer_store|buffer_atomic).*", ""),
}
# 2**15 iterations, or as many tiles that all run, are beyond any problem that the verifier can afford.
_OUTSIDE_THE_LOOPS = {
    "a scalar kept in 16 bits": (r"^s_(?:add|sub|mul|lsh)\w+32 (s\d+),.*", r"\g<0>\ns_sext_i32_i16 \1, \1"),
}
_ALONG_K = {
    f"an offset along K kept in {bits} bits": (
        r"^s_add\w+32 (s\d+), \1, (?!1$)\w+$",
        rf"\g<0>\ns_and_b32 \1, \1, {2**bits - 1}",
    )
    for bits in (12, 16)
}
_RESULT = r"^v_(?:add|mul|fma|fmac)_f32\w* (v\d+),.*"
_FOR_FLOATS = {
    "4 bits lost": (_RESULT, r"\g<0>\nv_and_b32 \1, 0xfffffff0, \1"),
    "rounded through f16": (_RESULT, r"\g<0>\nv_cvt_f16_f32 \1, \1\nv_cvt_f32_f16 \1, \1"),
    "NaN lost": (_RESULT, r"\g<0>\nv_max_f32 \1, 0xff800000, \1"),
    "tiny values lost": (_RESULT, r"\g<0>\nv_ldexp_f32 \1, \1, -16\nv_ldexp_f32 \1, \1, 16"),
    "huge values lost": (_RESULT, r"\g<0>\nv_ldexp_f32 \1, \1, 32\nv_mul_f32 \1, 0x2f800000, \1"),
    "a wrong sign": (r"^(v_(?:add|mul|fma|fmac)_f(?:32|64) [^,]+, )(v[^,]+, v)", r"\1-\2"),
    "plus for times": (r"^(v_(?:pk_)?)mul(_f\d\d)", r"\1add\2"),
    "an ordered comparison": (r"^v_cmp_n(g|l)t_f32", lambda x: f"v_cmp_{'lg'[x[1] == 'l']}e_f32"),
    "no test for NaN": (r"^v_cmp_o_f32 ([^,]+),.*", r"v_cmp_o_f32 \1, 0, v0"),
    "a wrong constant": (r"0x[0-9a-f]{8}\b", lambda x: f"{int(x[0], 16) ^ 0x10000:#x}"),
    "sums forgotten": (r"^(v_(?:mfma|wmma)\S+ ([^,]+), [^,]+, [^,]+, )\2", r"\g<1>0"),
    "dropped": (r"^v_.*", ""),
}
_IS_FLOAT = re.compile(
    r"v_(?!cvt_[fu]32_[fu]32|rcp_iflag)\w*(_b?f(16|32|64|8|p8|p4)|mfma|wmma|perm_b32|cndmask)"
)


class PlantedFault(NamedTuple):
    area: str  # addresses, tile order, arithmetic, or an epilogue operation
    kind: str
    line: int
    original: str
    replacement: str


class Host:
    """A kernel to plant faults in."""

    def __init__(self, solution, fragments):
        self._target, self._info, self._fragments = solution.target, plan(solution).info, fragments
        self._lines = listing(
            Generator(builtin_texts(), fragments).render(solution), self._target
        ).splitlines()

    def draw(self, seed, counts):
        """Choose a kind first and then a place, so that rare kinds are tried as often as common ones."""
        by_area = defaultdict(lambda: defaultdict(list))
        for fault in self._faults():
            by_area[fault.area][fault.kind].append(fault)
        for area, by_kind in by_area.items():
            draw = random.Random(f"{seed} {self._target} {self._info.solution.name} {area}")
            kinds = draw.sample(list(by_kind), min(counts(area), len(by_kind)))
            yield from (draw.choice(by_kind[kind]) for kind in kinds)

    def judge(self, fault):
        """Give one of `SETTLED`, or how the wider run shows that the verifier missed a real fault."""
        code_object = self._code_object(fault)
        verdict, _ = self._run(code_object)
        if not verdict.passed:
            assert "not modelled" not in verdict.message, fault
            return "caught"
        verdict, results = self._run(code_object, self._wider)
        if not verdict.passed:
            return f"missed: {verdict.message}"
        return "same bits" if results == self._sound_results else "within the bound"

    def is_sound(self):
        return self._run(self._code_object())[0].passed

    @cached_property
    def _wider(self):
        return wider_cases(self._info)

    @cached_property
    def _sound_results(self):
        verdict, results = self._run(self._code_object(), self._wider)
        assert verdict.passed, verdict.message
        return results

    def _code_object(self, fault=None):
        lines = list(self._lines)
        if fault:
            lines[fault.line] = fault.replacement
        return build_code_object("\n".join(lines), self._target)

    def _run(self, code_object, chosen=None):
        """Verify, and digest every result. A missing wait state must not give a planted fault away."""
        results, misses, launch = hashlib.sha256(), Expected.misses, emulator.launch

        def recording(expected, found):
            results.update(found.tobytes())
            return misses(expected, found)

        def lenient(*arguments, **options):
            return launch(*arguments, **options | {"unchecked": ("hazard", "bug")})

        problems = (lambda *_: chosen) if chosen else verifier.cases
        with (
            patch.object(Expected, "misses", recording),
            patch.object(emulator, "launch", lenient),
            patch.object(verifier, "cases", problems),
        ):
            return verify_kernel(self._info, code_object, fragments=self._fragments), results.digest()

    def _faults(self):
        for line, (text, note, area, in_loops) in enumerate(self._placed()):
            if _IS_FLOAT.match(text) and area != "tile order":
                area, kinds = "arithmetic" if area == "addresses" else area, _FOR_FLOATS
            elif in_loops:
                kinds = _FOR_INTEGERS | (_ALONG_K if "on to the next" in note else {})
            else:
                kinds = _FOR_INTEGERS | _OUTSIDE_THE_LOOPS
            for kind, (pattern, replacement) in kinds.items():
                if text and (changed := re.sub(pattern, replacement, text, count=1)) != text:
                    yield PlantedFault(area, kind, line, text, changed)

    def _placed(self):
        """Give each line's instruction, comment and area, and whether it counts over K or the grid."""
        operations = {operation.title: name for name, operation in OPS.items()}
        area, in_loops, seen = "addresses", False, set()
        for line in self._lines:
            text, _, note = (part.strip() for part in line.partition("//"))
            if not text and note in operations:
                area = operations[note]
                seen.add(area)
            elif not text and note.startswith(("Count the tiles", "---- Which")):
                area = "tile order"
            elif not text and note.startswith(("----", "Move A and B", "Convert and store")):
                area, in_loops = (
                    "addresses",
                    not note.startswith(("---- Epilogue", "---- Prologue", "Convert")),
                )
            elif "no_more_" in text and text.endswith(":"):  # what operations do at the end has no title
                area = next((name for name in ("input_sums", "amax") if name in seen), "addresses")
            is_instruction = text.startswith(("s_", "v_", "ds_", "buffer_"))
            yield text * is_instruction, note, area, in_loops or area in ("input_sums", "amax")
