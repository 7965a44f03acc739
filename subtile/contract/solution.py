"""A solution: what one kernel computes on one target, how it is tuned, and who may launch it.

It holds a spec's keys exactly as they were given. `None` means "derive it", which `subtile.geometry` does.
"""

import hashlib
from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

from subtile.contract.epilogue import Epilogue
from subtile.contract.keys import REQUIRED, Key, Shape, keys_of, spell
from subtile.contract.own_kernel import OWN_KEYS, OwnKernel
from subtile.contract.problem_type import PROBLEM_KEYS, ProblemType
from subtile.contract.tuning import TUNING_KEYS, Tuning

FRAGMENT_POINTS = ("prologue", "loop", "epilogue", "operation")

# The order of keys in a name, which can never change. Any other key follows these, by the alphabet.
_NAME_ORDER = (
    *("mfma", "read_a", "read_b", "local_read_a", "local_read_b", "subtile_count_a", "subtile_count_b"),
    *("subtile_stride_a", "subtile_stride_b", "lds_buffers", "source_swap", "tiled_b", "split_k", "bias"),
    *("activation", "scale", "fragments", "bias_axis", "scale_cd", "alpha_vector", "aux", "gradient"),
    *("bias_gradient", "amax", "gate", "residual", "plain_scales", "large_groups", "stream_k", "grouped"),
    *("waves_k", "tiled_a", "column_scale"),
)
_ABI = Key(
    "Who may launch it. The default is `hipblaslt` where that can be.",
    ("hipblaslt", "rocblas", "native"),
    "abi",
)


class Solution(NamedTuple):
    target: str
    problem: ProblemType
    tuning: Tuning
    abi: Annotated[str | None, _ABI] = None
    # Sorted pairs of a point and "path/in/project.py:function".
    fragments: Annotated[tuple[tuple[str, str], ...], Key("Your own instructions.", None, "frag")] = ()
    templates: Annotated[str, Key("A folder of overrides for these solutions alone.", None)] = ""
    label: Annotated[str, Key("A word that ends the name.", None)] = ""
    own: OwnKernel = OwnKernel()

    @classmethod
    def of(
        cls,
        target: str,
        a: str,
        b: str,
        d: str,
        layout: str,
        tile: Shape,
        waves: tuple[int, int],
        **keys: Any,
    ) -> "Solution":
        """Make a solution from a spec's keys, which do not set its parts apart."""
        return cls(target, ProblemType(a, b, d, layout), Tuning(tile, waves)).with_keys(**keys)

    @property
    def epilogue(self) -> Epilogue:
        return self.problem.epilogue

    @property
    def spec_keys(self) -> dict[str, Any]:
        """Every key's value, as `of` takes them."""
        return dict(zip(("target", *KEYS), (self.target, *self._values), strict=True))

    def key(self, name: str) -> Any:
        if name in PROBLEM_KEYS:
            return self.problem.key(name)
        return getattr(self.tuning if name in TUNING_KEYS else self.own if name in OWN_KEYS else self, name)

    def with_keys(self, **keys: Any) -> "Solution":
        if tuning := {name: keys.pop(name) for name in keys.keys() & TUNING_KEYS}:
            keys["tuning"] = self.tuning._replace(**tuning)
        if own := {name: keys.pop(name) for name in keys.keys() & OWN_KEYS}:
            keys["own"] = self.own._replace(**own)
        if problem := {name: keys.pop(name) for name in keys.keys() & PROBLEM_KEYS}:
            keys["problem"] = self.problem.with_keys(**problem)
        return self._replace(**keys) if keys else self

    def declaring(self, declared: Mapping[str, Mapping[str, Any]]) -> "Solution":
        """Add the keys that the solution's `operation` fragment declares, out of those of several."""
        own = declared and declared.get(dict(self.fragments).get("operation", ""))
        return self.with_keys(**own) if own else self

    @property
    def name(self) -> str:
        """The kernel's symbol. It leaves out the target, so one name serves a whole fat library."""
        problem, tuning, values = self.problem, self.tuning, self._values
        inputs = problem.a if problem.a == problem.b else f"{problem.a}x{problem.b}"
        shapes = spell(tuning.tile), f"w{spell(tuning.waves)}"
        parts = [problem.kernel, inputs, problem.d, problem.layout, *shapes]
        for name, position, prefix, default in _NAME_PARTS:
            if (value := values[position]) == default:
                continue
            if name == "fragments":
                value = _digest(value)
            parts.append(prefix if value is True else prefix + spell(value))
        if self.templates:
            parts.append(f"tpl{_digest(self.templates)}")
        if self.own.source:
            parts.append(f"src{_digest(sorted(x for x in self.own._asdict().items() if x[1]))}")
        # A label has two underscores before it, so that `swap` cannot pass for the key.
        return "_".join(parts) + (f"__{self.label}" if self.label else "")

    @property
    def _values(self) -> tuple[Any, ...]:
        return *self.problem[:-1], *self.problem.epilogue, *self.tuning, *self[3:-1], *self.own


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:12]


def changes_result(fragments: tuple[tuple[str, str], ...]) -> bool:
    """Tell whether a user's fragments may change what a kernel computes."""
    return any(point not in ("prologue", "loop") for point, _ in fragments)


KEYS = PROBLEM_KEYS | TUNING_KEYS | keys_of(Solution) | OWN_KEYS
DEFAULTS = {name: key.default for name, key in KEYS.items() if key.default is not REQUIRED}

_NAME_PARTS = [
    (name, list(KEYS).index(name), KEYS[name].name_part, DEFAULTS[name])
    for name in dict.fromkeys([*_NAME_ORDER, *sorted(name for name in DEFAULTS if KEYS[name].values)])
    if name != "kernel"  # which starts the name
]
