"""The names of the emulator's checks, which its callers and a spec's `waive` may turn off."""

CHECKS = ("wait", "race", "coherence", "hazard", "bug", "uninitialised", "bounds", "argument", "uncertain")
"""The kinds of fault that a launch can be told not to look for."""
RULES = (
    "user-sgpr-init16-bug",
    "valu-trans-use-hazard",
    "valu-read-sgpr-hazard",
    "valu-mask-wait-states",
    "mfma-input-wait-states",
    "mfma-result-wait-states",
    "exec-memory-wait-states",
    "xnack-replay",
    "soffset-range",
    "lds-read-range",
    "shift64-high-reg-bug",
    "packed-fma-op-sel-bug",
    "initial-unclaused-vmem-bug",
    "empty-fixed-field",
    "xcnt-replay",
    "expert-mode-waits",
    "expert-mode-load-overwrites",
)
"""Single rules that it can be told to waive, while their check stays on. Others' kernels break them."""
