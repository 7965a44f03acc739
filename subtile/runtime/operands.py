"""The two inputs of a GEMM. Both are held as (batch, rows, K), so either can take either place."""

from functools import cache, cached_property

import numpy as np

from subtile.base.errors import Unsupported
from subtile.base.rounding import round_up
from subtile.contract.formats import ScaleArray
from subtile.contract.kernel import Tiling
from subtile.contract.scale_range import scale_range
from subtile.contract.tiled import TiledLayout, operand_layout, scale_layout
from subtile.runtime.call import Array, Resident, Tensor
from subtile.runtime.mx import SCALE_TYPE, pack_bits, shifted_scales, used_scales
from subtile.runtime.problem import InvalidArgument
from subtile.runtime.views import View
from subtile.target import ELEMENTS, GROUPS, MX, NV, Scaling

_SCALINGS = {each.numpy: each for each in (MX, NV)}  # by the type of a scale


def scaling_of(elements: np.dtype, scales: np.dtype) -> Scaling | None:
    """Tell which scales along K these are, if any. Beside all but fp4, fp8 scales are plain numbers."""
    found = _SCALINGS.get(scales.name)
    return None if found == NV and elements.name != ELEMENTS["nvfp4"].numpy else found


@cache
def element_of(name: str, dtype: np.dtype, scaling: Scaling | None = None) -> str:
    """Name the element that has this NumPy type and these scales. float32 is f32, which comes before xf32."""
    matches = [each for each in ELEMENTS.values() if each.numpy == dtype.name and each.scaling != GROUPS]
    for element in matches:
        if element.scaling == scaling:
            return element.name
    if scaling:
        raise Unsupported(
            f"{name} has {scaling.name} scales, but {dtype} is not an {scaling.name} element type"
        )
    if matches:
        raise InvalidArgument(f"{name} is {dtype}, an MX type, so it needs scale_{name} in {SCALE_TYPE}")
    raise Unsupported(f"{name} is {dtype}, which no kernel takes")


class StridedOperand:
    """The caller's own array, used in place."""

    reusable = False
    scales = Tensor()
    repacked_ld = 0

    def __init__(self, name: str, view: View) -> None:
        self.element = element_of(name, view.dtype)
        self.batch, self.rows, self.k = view.shape
        self.can_tile = view.on_host
        self._name, self.view = name, view
        forms = {True: view.as_rows(), False: view.transposed().as_rows()}
        self.forms = {k_contiguous: tensor for k_contiguous, tensor in forms.items() if tensor}
        if not self.forms:
            raise Unsupported(
                f"the strides of {name} fit no kernel: one of its last two axes must be contiguous, and its "
                "other strides aligned, positive and long enough that rows do not overlap; pass a copy"
            )

    def stored(self, k_contiguous: bool) -> Tensor:
        return self.forms[k_contiguous]

    def tiled(self, tiling: Tiling) -> Tensor:
        return PackedOperand(self._name, self.view).tiled(tiling)

    def check_range(self, wide: str, target: str) -> None:
        """Do nothing: an operand without scales is converted exactly."""


class PackedOperand:
    """A copy of an operand in the forms that kernels read: K contiguous, bit-packed, scales swizzled.

    Each pre-tiled form, and an MX type's form with K strided, is made when first needed, and kept.
    """

    can_tile = True

    def __init__(self, name: str, view: View, scales: View | None = None, *, reusable: bool = False) -> None:
        scaling = scaling_of(view.dtype, scales.dtype) if scales else None
        self.element = element_of(name, view.dtype, scaling)
        self.batch, self.rows, self.k = view.shape
        self.reusable = reusable
        self._name, self._bits = name, ELEMENTS[self.element].bits
        if scaling and self.k % scaling.block:
            raise Unsupported(
                f"K = {self.k} is not a multiple of {scaling.block}, which {scaling.name} types need"
            )
        elements = _without_repeats(view.host(f"packing {name}"))
        self._bytes = pack_bits(elements.copy(), self._bits)
        self.forms = {True: _tensor(self._bytes, max(self.k, 1), self.rows * self.k)}
        self.repacked_ld = round_up(max(self.rows, 1), 32) if scales else 0  # of the form with K strided
        self._tiled: dict[Tiling, Tensor] = {}
        self._used_scales = np.empty(0, SCALE_TYPE)
        self.scales = self._swizzled(name, scales, scaling.block) if scales and scaling else Tensor()

    def check_range(self, wide: str, target: str) -> None:
        """Raise if the 16-bit type to which the kernel converts the elements cannot hold one of them."""
        if (sizes := self._used_scales.astype(np.float64)).size:
            least, greatest = scale_range(self.element, wide, target)
            if (outside := sizes[(sizes < least) | (sizes > greatest)]).size:
                raise Unsupported(
                    f"scale_{self._name} has {outside[0]:.3g}, and beside {wide} on {target} its values "
                    f"must be from {least:.3g} to {greatest:.3g}; move a power of two into alpha"
                )

    def stored(self, k_contiguous: bool) -> Tensor:
        return self.forms[True] if k_contiguous else self._with_k_strided

    @cached_property
    def _with_k_strided(self) -> Tensor:
        batch, ld = len(self._bytes), self.repacked_ld
        bits = np.unpackbits(self._bytes, axis=-1, bitorder="little")
        lines = np.zeros((batch, self.k, ld, self._bits), np.uint8)
        lines[:, :, : self.rows] = bits.reshape(batch, self.rows, self.k, self._bits).swapaxes(1, 2)
        packed = np.packbits(lines.reshape(batch, self.k * ld * self._bits), axis=-1, bitorder="little")
        return _tensor(packed, ld, self.k * ld)

    def tiled(self, tiling: Tiling) -> Tensor:
        if tiling not in self._tiled:
            layout = operand_layout(tiling, self.rows, self.k)
            packed = tiled_bytes(tiling, self.rows, self.k, self._bits).pack_each(self._bytes)
            self._tiled[tiling] = _tensor(packed, layout.padded_shape[1], layout.size)
        return self._tiled[tiling]

    def _swizzled(self, name: str, scales: View, block: int) -> Tensor:
        layout = scale_layout(self.rows, self.k // block)
        if scales.shape[1:] != layout.shape or scales.shape[0] not in (1, self.batch):
            wanted = layout.shape if name == "a" else layout.shape[::-1]
            raise InvalidArgument(
                f"scale_{name} must have shape {wanted}, one scale for each {block} elements of K, "
                f"and no batch axis but that of {name}"
            )
        codes = _without_repeats(scales.host(f"swizzling scale_{name}")).view(np.uint8)
        if self.element == "nvfp4" and ((codes > 0x80) & (codes < 0xFF)).any():  # WMMA would drop the sign
            raise InvalidArgument(f"scale_{name} has a negative value, and NVFP4's scales have no sign")
        if self.element in ("mxfp4", "mxfp8"):
            self._used_scales, codes = used_scales(self._bytes, codes), shifted_scales(self._bytes, codes)
        return _tensor(layout.pack_each(codes), layout.padded_shape[1], layout.size)


Operand = StridedOperand | PackedOperand


def tiled_bytes(tiling: Tiling, rows: int, k: int, bits: int) -> TiledLayout:
    """Restate a tiling of elements in their packed bytes; a run is always whole bytes."""
    return operand_layout(tiling._replace(run=tiling.run * bits // 8), rows, k * bits // 8)


def _without_repeats(batch: Array) -> Array:
    return batch[:1] if batch.strides[0] == 0 else batch


def _tensor(batch: Array, ld: int, batch_stride: int) -> Tensor:
    return Tensor(Resident(batch) if batch.size else None, ld, batch_stride if len(batch) > 1 else 0)


def laid_out(kind: ScaleArray, items: Array, k: int, group: int | None = None) -> View:
    """Put scales of (..., rows, groups) in the order that the loops read them."""
    matrices = items if items.ndim == 3 else items[np.newaxis]
    return View.of(kind.layout(items.shape[-2], k, group).pack_each(matrices)[:, np.newaxis])
