"""A launch that is shared among threads gives the result and the first fault that one thread gives."""

from unittest import mock

import numpy as np
import pytest

from subtile.emulator import Fault, launch, machine
from tests.emulator.harness import build, prologue

WORKGROUPS = 40

# Each workgroup wastes some time, and has its own 64 words at the offset in v10.
START = """
    s_movk_i32 s20, 12000; .Lwaste: s_sub_u32 s20, s20, 1; s_cbranch_scc0 .Lwaste
    s_lshl_b32 s21, s2, 8; v_add_u32 v10, s21, v1
"""
WAIT, STORE = "s_waitcnt vmcnt(0)", "buffer_store_dword v11, v10, s[8:11], 0 offen"
INCREMENT = f"buffer_load_dword v11, v10, s[8:11], 0 offen; {WAIT}; v_add_u32 v11, s2, v11; {STORE}; {WAIT}"
LATE = "s_cmp_lt_u32 s2, 30; s_cbranch_scc1 .Lend; {}; .Lend: s_nop 0"
FROM_NEIGHBOUR = f"buffer_load_dword v11, v10, s[8:11], 0 offen offset:{{}}; {WAIT}; {STORE} offset:{{}}"

# The kernel, the checks that are off, and the kind of its fault.
CASES = {
    "independent": (f"buffer_load_dword v11, v10, s[4:7], 0 offen; {WAIT}; {STORE}", (), None),
    "in place": (INCREMENT, (), None),
    "reading its own stores": (f"{INCREMENT}; {INCREMENT}", (), None),
    "a ticket each": (
        f"v_mov_b32 v11, 1; s_mov_b64 exec, 1; buffer_atomic_add v11, off, s[4:7], 0 sc0; {WAIT}; {STORE}",
        (),
        None,
    ),
    "a chain with no flags": (FROM_NEIGHBOUR.format(0, 256), ("coherence",), None),
    "a late race": (f"{INCREMENT}; {LATE.format(FROM_NEIGHBOUR.format(256, 0))}", (), "coherence"),
    "a late write to an input": (
        f"buffer_load_dword v11, v10, s[4:7], 0 offen offset:256; {WAIT}; {STORE};"
        + LATE.format("buffer_store_dword v11, v10, s[4:7], 0 offen"),
        (),
        "coherence",
    ),
    "late garbage": (f"{INCREMENT}; {LATE.format('v_mov_b32 v11, v50;' + STORE)}", (), "uninitialised"),
    "a late hazard": (f"{INCREMENT}; {LATE.format('v_exp_f32 v20, v0; v_mov_b32 v21, v20')}", (), "hazard"),
}


def outcome(code, **options):
    source, result = (np.arange(64 * (WORKGROUPS + 1), dtype=np.uint32) * step for step in (3, 7))
    arguments = [source, result, *np.uint32([source.nbytes, result.nbytes])]
    try:
        ending = None, launch(code, "k", (WORKGROUPS, 1, 1), (64, 1, 1), arguments, **options)
    except Fault as fault:
        ending = fault.kind, str(fault)
    return *ending, source.tolist(), result.tolist()


@pytest.mark.parametrize("name", CASES)
def test_threads_change_nothing(name, monkeypatch):
    body, unchecked, kind = CASES[name]
    code = build(f"{prologue('gfx950')}; {START}; {body}; s_endpgm")
    monkeypatch.setattr(machine, "SMALLEST_SHARED", 0)
    with mock.patch.object(machine.core(), "machine_commit", wraps=machine.core().machine_commit) as commit:
        shared = outcome(code, unchecked=unchecked, threads=3)
    assert commit.called
    assert shared == outcome(code, unchecked=unchecked, threads=1)
    assert shared[0] == kind
