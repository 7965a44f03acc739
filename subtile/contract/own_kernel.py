"""The keys of a kernel that a user supplies as `source`, in place of a generated one."""

from typing import Annotated, NamedTuple

from subtile.base.checks import CHECKS, RULES
from subtile.contract.keys import Key, keys_of

SUBNORMALS = "subnormals"  # the verifier's rule that a sum or result under 2^-126 is not flushed to zero
WAIVABLE = *CHECKS, *RULES, SUBNORMALS
_Numbers = tuple[int, int, int] | None


def _key(description: str) -> Key:
    return Key(description, None)


class OwnKernel(NamedTuple):
    source: Annotated[str, _key("A file of assembly, or a code object, that is the kernel.")] = ""
    symbol: Annotated[str, _key("Which of that file's kernels, if it has several.")] = ""
    # Pairs of an offset, or None for the next aligned one, and an expression.
    arguments: Annotated[
        tuple[tuple[int | None, str], ...], _key("Its own arguments: in order, or by their offsets in bytes.")
    ] = ()
    grid: Annotated[tuple[str, ...], _key("Its own workgroups along X, Y and Z.")] = ()
    # Sorted pairs of a field of `OwnLimits` and its value.
    limits: Annotated[tuple[tuple[str, int], ...], _key("The problems that it computes.")] = ()
    tiling_a: Annotated[_Numbers, _key("Its own order of a tiled A: rows, groups and run.")] = None
    tiling_b: Annotated[_Numbers, _key("Its own order of a tiled B: rows, groups and run.")] = None
    dynamic_lds: Annotated[int, _key("Bytes of LDS that it expects its launch to add.")] = 0
    waive: Annotated[tuple[str, ...], _key("The checks or rules that it breaks.")] = ()

    @property
    def collections(self) -> dict[str, object]:
        """Give the keys in use whose values a spec writes as lists or mappings."""
        by_offset = dict(self.arguments)
        arguments = [text for _, text in self.arguments] if None in by_offset else by_offset
        keys = {
            "arguments": arguments,
            "grid": [*self.grid],
            "limits": dict(self.limits),
            "waive": [*self.waive],
        }
        return {key: value for key, value in keys.items() if value}


class OwnLimits(NamedTuple):
    """What a source kernel asks of a problem. None leaves a thing free, or as for a generated kernel."""

    m_multiple: int = 1
    n_multiple: int = 1
    k_multiple: int = 1
    ld_multiple: int = 1
    min_k: int = 0
    max_bytes: int | None = None  # of one matrix, with its padding
    span_a: int | None = None
    span_b: int | None = None
    span_d: int | None = None
    alpha: int | None = None  # if given, it is 1
    beta: int | None = None  # likewise 0
    batch: int | None = None  # likewise 1
    dense: str = ""  # the matrices whose leading dimension it is not told. No spec states this


FIXED_VALUES = {"alpha": 1, "beta": 0, "batch": 1}
OWN_KEYS = keys_of(OwnKernel)
