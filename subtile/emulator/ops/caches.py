"""Cache policy and cache control. There is one copy of memory here, so both matter only to `coherence`."""

from collections.abc import Callable

from subtile.emulator.operation import Operation, Trait, Unit
from subtile.emulator.records import build
from subtile.emulator.syntax import Statement

_MODIFIERS = ("sc0", "sc1", "nt", "glc", "slc", "dlc", "scc", "th", "scope", "nv")
_DEVICE_SCOPES = ("SCOPE_DEV", "SCOPE_SYS")
_BOTH_LEVELS = Trait.INVALIDATES_SHARED | Trait.INVALIDATES_OWN


def returns_old_value(statement: Statement) -> bool:
    """For an atomic."""
    modifiers = statement.modifiers
    return "sc0" in modifiers or "glc" in modifiers or "RETURN" in modifiers.get("th", "")


def take_policy(statement: Statement) -> int:
    """Removes the modifiers. Returns `Trait.COHERENT` if the access has the device's scope."""
    if not statement.modifiers and "_load" in statement.mnemonic:
        return 0
    policy = {name: statement.modifiers.pop(name) for name in _MODIFIERS if name in statement.modifiers}
    name, scope = statement.mnemonic, statement.architecture.device_scope
    if "_atomic_" in name:  # even with no scope on RDNA4, as in Triton's kernels
        is_coherent = True
    elif scope == "scope":
        is_coherent = policy.get("scope") in _DEVICE_SCOPES
    elif name.startswith("s_"):
        is_coherent = "glc" in policy
    else:  # where there is one L2, stores are written through to it
        is_coherent = scope in policy or (scope == "glc" and "_store_" in name)
    return Trait.COHERENT if is_coherent else 0


def _effect(statement: Statement) -> int:
    is_device_wide = any(word in statement.text for word in ("sc1", *_DEVICE_SCOPES))
    name = statement.mnemonic
    if name in ("buffer_inv", "global_inv", "global_wbinv"):
        writes_back = Trait.WRITES_BACK * (name == "global_wbinv")
        return (
            _BOTH_LEVELS | writes_back
            if is_device_wide
            else Trait.INVALIDATES_OWN * ("SCOPE_SE" in statement.text)
        )
    if name in ("buffer_wbl2", "global_wb"):
        return Trait.WRITES_BACK * is_device_wide
    return _FIXED_EFFECTS[name]


def _control(statement: Statement) -> Operation:
    """Where no guide says that one is counted, it is not, which only makes waits stricter."""
    take_policy(statement)
    name = statement.mnemonic
    unit, traits = (
        Unit.SMEM if name.startswith("s_") else Unit.VMEM,
        _effect(statement) | _COUNTED.get(name, 0),
    )
    return build(statement, unit, "cache_control", (), (name in _COUNTED,), traits)


_COUNTED = {**dict.fromkeys(("buffer_wbl2", "global_wb", "global_wbinv"), Trait.STORE), "global_inv": 0}
_FIXED_EFFECTS = {
    "buffer_wbinvl1": _BOTH_LEVELS,
    "buffer_wbinvl1_vol": _BOTH_LEVELS,
    "buffer_gl1_inv": Trait.INVALIDATES_SHARED,
    "buffer_gl0_inv": Trait.INVALIDATES_OWN,
    "s_dcache_inv": Trait.INVALIDATES_SCALAR,
    # These matter only to other devices, or to scalar stores without glc.
    **dict.fromkeys(("buffer_invl2", "s_dcache_wb"), 0),
}

BINDERS: dict[str, Callable[[Statement], Operation]] = dict.fromkeys(
    ("buffer_inv", *_COUNTED, *_FIXED_EFFECTS), _control
)
