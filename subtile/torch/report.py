"""What `accelerate` tells its caller."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator


class Report:
    def __init__(self, target: str) -> None:
        self._target = target
        self._lines: dict[str, list[str]] = defaultdict(list)  # names, by what is said of them
        self._sizes: dict[bool, list[int]] = {True: [], False: []}  # of each layer, by whether it moved

    def moved(self, name: str, weights: int, outcome: str) -> None:
        self._sizes[True].append(weights)
        self._lines[f"moved, as {outcome}"].append(name)

    def left(self, name: str, weights: int, reason: str) -> None:
        self._sizes[False].append(weights)
        self._lines[f"left, because {reason}"].append(name)

    def fusion(self, parent: str, layers: Iterable[str], outcome: str) -> None:
        self._lines[outcome].append(f"{parent}.{' + '.join(layers)}".lstrip("."))

    def reasons(self, but: str) -> str:
        """List the layers that were left, but for one reason."""
        return "\n".join(
            self._section(x for x in self._lines if x.startswith("left") and not x.endswith(but))
        )

    def __str__(self) -> str:
        moved, left = self._sizes[True], self._sizes[False]
        share = 1000 * sum(moved) // max(sum(moved + left), 1) / 10  # rounded down, so that 100% means all
        title = f"subtile moved {len(moved)} of {len(moved + left)} layers to {self._target}"
        texts = sorted(self._lines, key=lambda text: ("moved", "fused", "not f", "left,").index(text[:5]))
        return "\n".join([f"{title}, with {share:g}% of the GEMM weights", *self._section(texts)])

    def _section(self, texts: Iterable[str]) -> Iterator[str]:
        for text in texts:
            yield f"  {text}:"
            alike = defaultdict(list)
            for name in self._lines[text]:
                alike[re.sub(r"\b\d+\b", "*", name)].append(name or "the model itself")
            yield from (
                f"    {x[0]}" if len(x) == 1 else f"    {pattern} ({len(x)})" for pattern, x in alike.items()
            )
