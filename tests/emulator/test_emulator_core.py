"""The C core: that it agrees with Python, and that no compiler or CPU changes what it does."""

import ctypes
import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from subtile.base.errors import SubtileError
from subtile.emulator import Pointer, SparseMemory, hardware, instructions, launch, native
from subtile.emulator.operation import Role, Trait
from subtile.emulator.records import Modifier
from tests.emulator.harness import LANE, build, evaluate, prologue, run

HERE = Path(__file__).parent
CLANG = shutil.which("clang-22") or shutil.which("clang")


def test_the_headers_have_pythons_numbers():
    text = native.sources()["record.h"] + native.sources()["machine.h"]
    numbers = {
        name: int(value, 0) << int(shift or 0)
        for name, value, shift in re.findall(r"\b([A-Z][A-Z0-9_]+) = (\d\w*)(?: << (\d+))?[, \n]", text)
    }
    ours = {f"CHECK_{name.upper().replace('-', '_')}": 1 << bit for bit, name in enumerate(native.CHECK_BITS)}
    for prefix, owner in (
        ("", hardware),
        ("", native),
        ("TRAIT_", Trait),
        ("ROLE_", Role),
        ("MODIFIER_", Modifier),
    ):
        ours |= {prefix + name: value for name, value in vars(owner).items() if prefix + name in numbers}
    assert len(ours) > 30
    assert {name: numbers[name] for name in ours} == ours
    assert re.findall(r"^ +STOP_(\w+)", text, re.MULTILINE)[1:] == [each.name for each in native.Stop]
    assert re.findall(r"^ +ORIGIN_(\w+)", text, re.MULTILINE) == [each.name for each in native.OriginKind]


def test_a_breakpoint_shows_and_changes_registers_and_lds():
    body = (
        "ds_write_b32 v1, v0; s_waitcnt lgkmcnt(0); s_setprio 1; buffer_store_dword v3, v1, s[8:11], 0 offen"
    )
    listing = instructions(build(f"{prologue('gfx950')}; {body}; s_endpgm"), "k")
    seen = []

    def stop(wave):
        seen.append(
            (wave.wave, wave.instruction.text, wave.scalars[3], wave.lds.view(np.uint32)[wave.vgprs[0, 5]])
        )
        wave.vgprs[3] += 7

    result = run(body, waves=2, options={"breakpoints": {listing[-3].address: stop}})
    assert seen == [(0, "s_setprio 1", 0, 5), (1, "s_setprio 1", 1, 69)]
    assert result[[0, 64]].tolist() == [7, 8]


def test_sparse_memory_reads_as_zero_until_it_is_written():
    body = "global_load_dword v5, v1, s[4:5]; s_waitcnt vmcnt(0); global_store_dword v1, v5, s[8:9]"
    code, memory, far = (
        build(f"{prologue('gfx950')}; {body}; s_endpgm"),
        SparseMemory(1 << 37),
        (1 << 36) + 250,
    )
    memory.write(np.array([far]), LANE[None, :32].view(np.uint8))
    launch(code, "k", (1, 1, 1), (64, 1, 1), [Pointer(memory, far), Pointer(memory, 6)])
    assert memory.read(np.array([6]), 256).view(np.uint32).tolist() == [[*range(32), *[0] * 32]]
    with pytest.raises(SubtileError, match="outside every array"):
        launch(code, "k", (1, 1, 1), (64, 1, 1), [Pointer(memory, memory.size - 255), Pointer(memory)])


@pytest.mark.skipif(platform.machine() != "x86_64", reason="sets a bit of MXCSR")
def test_a_process_that_flushes_denormals_does_not_change_results():
    libm, state = ctypes.CDLL("libm.so.6"), (ctypes.c_uint32 * 8)()
    libm.fegetenv(state)
    libm.fesetenv((ctypes.c_uint32 * 8)(*state[:7], state[7] | 0x8040))
    try:
        (found,) = evaluate([("v_add_f32 v20, v10, v10", ["v20"])], [LANE])
    finally:
        libm.fesetenv(state)
    assert (found == 2 * LANE).all()


def with_core(folder, compiler, flags, program, *arguments, **variables):
    """Run Python with a core that is compiled otherwise, and return what it prints."""
    sources = sorted(Path(native.__file__).with_name("core").glob("*.c"))
    subprocess.run(
        [compiler, "-std=c11", "-shared", "-fPIC", *flags, *sources, "-o", folder / "core.so", *native.FLAGS],
        check=True,
    )
    patch = "import ctypes; from subtile.emulator import native"
    patch += f"; native.load_library = lambda *_: ctypes.CDLL('{folder}/core.so')"
    command = [sys.executable, "-c", f"{patch}; {program}", *arguments]
    done = subprocess.run(
        command, cwd=HERE.parents[1], env=os.environ | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-6000:]
    return done.stdout


@pytest.mark.slow
@pytest.mark.judge
@pytest.mark.skipif(not CLANG, reason="needs clang with its sanitizers")
def test_the_core_is_clean_under_the_sanitizers(tmp_path):
    query = [CLANG, f"-print-file-name=libclang_rt.asan-{platform.machine()}.so"]
    flags = [
        "-g",
        "-march=native",
        "-fsanitize=address,undefined",
        "-fno-sanitize-recover=all",
        "-shared-libasan",
    ]
    printed = with_core(
        *(tmp_path, CLANG, flags, "import pytest; raise SystemExit(pytest.main())"),
        *(
            "-q",
            "-x",
            "--capture=sys",
            HERE,
            "tests/witnesses/test_witnesses.py::test_in_other_orders_and_with_few_resident",
        ),
        LD_PRELOAD=subprocess.check_output(query, text=True).strip(),
        ASAN_OPTIONS="detect_leaks=0:quarantine_size_mb=16",  # Python itself frees little at exit
    )
    assert " passed" in printed


def inexact_results():
    """Digest what random bits give in instructions whose rounding or NaNs could depend on the host."""
    codes = [
        f"v_{name}_{kind} v20, v10" for name in ("exp", "log", "sin", "cos", "rsq") for kind in ("f16", "f32")
    ]
    codes += [
        f"v_{name} v20, v10, v11, v12" for name in ("fma_f32", "fma_f16", "pk_fma_f16", "dot2_f32_bf16")
    ]
    codes += ["v_mul_f32 v20, v10, v11", "v_fma_f64 v[20:21], v[10:11], v[12:13], v[14:15]"]
    codes += [f"v_mfma_f32_16x16x32_{kind} v[20:23], v[10:13], v[14:17], 1.0" for kind in ("f16", "bf16")]
    codes += ["v_mfma_scale_f32_16x16x128_f8f6f4 v[20:23], v[10:17], v[10:15], 0, v18, v18 blgp:2"]
    draw = np.random.default_rng(0)
    inputs = [draw.integers(0, 1 << 32, (9, 64), np.uint32), draw.normal(size=(9, 128)).astype(np.float16)]
    return hash(
        tuple(np.ravel([evaluate([(code, ["v20"]) for code in codes], each) for each in inputs]).tolist())
    )


@pytest.mark.slow
@pytest.mark.judge
def test_gcc_and_the_plainest_cpu_give_the_same_bits(tmp_path):
    program = "from tests.emulator.test_emulator_core import inexact_results; print(inexact_results())"
    assert int(with_core(tmp_path, "gcc", ["-O1"], program)) == inexact_results()
