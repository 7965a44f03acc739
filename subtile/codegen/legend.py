"""Names for a kernel's registers, in the listings that people read."""

import re
from collections.abc import Iterable

from subtile.geometry.register_map import EPILOGUE, MAIN_LOOP, TAIL_LOOP, UNALIGNED_LOOP, Region
from subtile.isa.naming import RegisterName, with_register_names
from subtile.isa.registers import register

_STARTS: dict[int, str | int] = {
    MAIN_LOOP: 0,
    UNALIGNED_LOOP: "unaligned",
    TAIL_LOOP: "tail",
    EPILOGUE: "Epilogue",
}


def with_legend(code: str, regions: Iterable[Region]) -> str:
    """Name the registers that the code uses, each from where its first phase starts."""
    names = [
        RegisterName(
            region.name,
            register(region.file, region.first, region.length),
            next(start for phase, start in _STARTS.items() if phase & region.phases),
        )
        for region in regions
    ]
    named = with_register_names(code, names)
    used = set(re.findall(r"(?<=[\[:])\w+", named))
    return with_register_names(code, [x for x in names if x.name in used])
