"""AITER's tables of GEMMs, tuned or untuned. They are row-major: M is the tokens, and N the weight's rows."""

import re

from subtile.base.target_ids import processor_of
from subtile.tune.workload.calls import (
    NATIVE_FP8,
    Call,
    Row,
    Unserved,
    cells,
    count,
    is_set,
    stated,
    torch_type,
)

_BITS = re.compile(r"(?<![a-z0-9])a(\d+)w(\d+)")  # of the activations and the weights
_MX_TYPES = {"4": "mxfp4", "6": "mxfp6"}


class Aiter:
    name = "AITER's table, whose M and N trade places"

    def __init__(self, file_name: str, element: str | None) -> None:
        """Most tables have their types only in the file's name. `element` takes the place of that."""
        self._file_name, self._element = file_name.lower(), element
        self._header: list[str] = []

    def read(self, line: str) -> Row | None:
        if not any(map(line.__contains__, ",;\t")):
            return None
        values = cells(line.lower())
        if {"m", "n", "k"} <= set(values):
            self._header = values
            return Row(None)
        given = {key: value for key, value in zip(self._header, values, strict=False) if value}
        if not any(given.get(key, "")[:1].isdigit() for key in "mnk"):
            return None
        if any(values[len(self._header) :]):
            raise Unserved("it has more cells than the header")
        tokens, rows, k = (count(given.get(key), key.upper()) for key in "mnk")
        target = processor_of(given["gfx"]) if "gfx" in given else None
        units = count(given["cu_num"], "cu_num") if "cu_num" in given else None
        return Row(
            Call((rows, tokens, k), self._keys(given), count(given.get("b", 1), "B"), None, target, units)
        )

    def _keys(self, given: dict[str, str]) -> tuple[tuple[str, str | bool], ...]:
        element, scale = self._inputs(given)
        d = torch_type(given["outdtype"]) if "outdtype" in given else None
        if element and not d:
            d = element if element in ("f16", "f32") else "bf16"
        bias = d if is_set(given.get("bias")) else "none"
        return stated(a=element, b=element, d=d, layout="TN", bias=bias, scale=scale)

    def _inputs(self, given: dict[str, str]) -> tuple[str | None, str | None]:
        """Their type, and their kind of scale."""
        if "dtype" in given:
            return torch_type(given["dtype"]), "scalar" if is_set(given.get("scaleab")) else "none"
        hints = f"{self._file_name} {given.get('kernelname', '')}"
        bits = _BITS.search(hints)
        if bits and (
            bits[1] != bits[2] or bits[1] not in ("4", "6", "8") or re.search("mxscale|group32", hints)
        ):
            raise Unserved(f"we do not know the scales of this kind of {bits[0]}")
        if "q_dtype_w" in given:
            element = torch_type(given["q_dtype_w"])
        elif self._element:
            element = self._element
        elif bits and bits[1] == "8":
            is_float = re.search("blockscale|preshuffle", hints)
            element = "mxfp8" if "mxfp8" in hints else NATIVE_FP8 if is_float else "i8"
        elif bits:
            element = _MX_TYPES[bits[1]]
        elif "bf16" in self._file_name:
            element = "bf16"
        else:
            return None, None
        if element.startswith("mx") or "8" not in element:
            return element, "none"
        return element, "block" if "blockscale" in hints else "vector"
