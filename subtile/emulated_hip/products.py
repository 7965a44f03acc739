"""The product that the emulated GPU passes for on each target. Nothing here changes how a kernel runs."""

from typing import NamedTuple


class Product(NamedTuple):
    compute_units: int
    clock_mhz: int
    memory_gb_per_s: int
    l2_mebibytes: int
    dies: int = 1


PRODUCTS = {
    "gfx90a": Product(110, 1700, 1600, 8),  # one die of an MI250X
    "gfx942": Product(304, 2100, 5300, 4, dies=8),  # MI300X
    "gfx950": Product(256, 2400, 8000, 4, dies=8),  # MI355X
    "gfx1100": Product(96, 2500, 960, 6),  # RX 7900 XTX
    "gfx1101": Product(60, 2430, 624, 4),  # RX 7800 XT
    "gfx1102": Product(32, 2655, 288, 2),  # RX 7600
    "gfx1103": Product(12, 2800, 120, 2),  # 780M
    "gfx1150": Product(16, 2900, 120, 2),  # 890M
    "gfx1151": Product(40, 2900, 256, 2),  # 8060S
    "gfx1152": Product(8, 3000, 128, 1),  # 860M
    "gfx1153": Product(4, 2800, 128, 1),  # 840M
    "gfx1200": Product(32, 3130, 320, 4),  # RX 9060 XT
    "gfx1201": Product(64, 2970, 640, 8),  # RX 9070 XT
    "gfx1250": Product(256, 2400, 23300, 192, dies=8),  # MI455X
}
