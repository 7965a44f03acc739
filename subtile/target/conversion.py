"""How the instructions that convert an input within the loops are written. Operands are named:

    w            the loaded dword            o0 to o3   the results
    w1           the next, if two are taken  s          the register of its scale
    t0 to t7     temporaries; t01 is a pair  {byte}     where an 8-bit scale is in it; {bit} too
    p0 to p2     what `prepare` has made of the scale
    #0x64006400  a constant that a VGPR holds, since CDNA's three-operand forms take no literal

Instructions go stage by stage across the results, so that none needs the result of the one before it.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

Lines = list[str]


class Conversion(NamedTuple):
    prepare: tuple[str, ...]  # once for each scale
    convert: tuple[str, ...]
    factor: tuple[str, ...]  # if the scale is left for the sum of the products: puts it in `o0`, as an f32
    constants: tuple[str, ...]
    temporaries: int
    prepared: int
    loaded: int  # the registers that `convert` takes
    results: int

    @classmethod
    def of(cls, prepare: Lines, convert: Lines, factor: Sequence[str] = ()) -> "Conversion":
        text = " ".join([*prepare, *convert, *factor])

        def count(letter: str) -> int:
            return 1 + max(map(int, re.findall(rf"\b{letter}\d?(\d)\b", text)), default=-1)

        constants = tuple(dict.fromkeys(re.findall(r"#\w+", text)))
        counts = count("t"), count("p"), max(1, count("w")), count("o")
        return cls(tuple(prepare), tuple(convert), tuple(factor), constants, *counts)


def each_result(count: int, *stages: str) -> Lines:
    """Repeat lines for each result: `{o}` is its register, and `{low}` and `{high}` its temporaries."""
    return [
        stage.format(o=f"o{pair}", low=f"t{2 * pair}", high=f"t{2 * pair + 1}", pair=pair)
        for stage in stages
        for pair in range(count)
    ]
