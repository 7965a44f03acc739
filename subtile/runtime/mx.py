"""OCP microscaling (MX) on the host: quantizing floats, and packing narrow elements into bytes."""

from math import lcm
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike

from subtile.runtime.call import Array
from subtile.runtime.problem import InvalidArgument
from subtile.runtime.views import is_torch, view
from subtile.target import ELEMENTS, MX_BLOCK

SCALE_TYPE = np.dtype(ml_dtypes.float8_e8m0fnu)
_SCALE_BIAS = 127
_SCALE_NAN = 0xFF


def quantize_mx(values: ArrayLike, element: str, axis: int = -1) -> tuple[Array, Array]:
    """Give elements and scales for `values`, in blocks of 32 along `axis`, which is K: -1 for A, -2 for B.

    By the OCP rule, a block's scale is the largest power of two not above its largest magnitude, divided by
    the largest power of two that the element type holds. Elements round to nearest even and saturate.
    A block with a NaN or an infinity gets a NaN scale.
    """
    names = [name for name, known in ELEMENTS.items() if known.is_mx]
    if element not in names:
        raise InvalidArgument(f"{element!r} is not an MX type; choose from {', '.join(names)}")
    dtype = np.dtype(ELEMENTS[element].numpy)
    largest = float(ml_dtypes.finfo(dtype).max)  # type: ignore[no-untyped-call]
    blocks = _blocks(values, axis)
    peak = np.abs(blocks).max(axis=-1, keepdims=True)
    finite = np.isfinite(peak)
    exponent = np.where(peak > 0, np.frexp(peak)[1] - np.frexp(largest)[1], -_SCALE_BIAS)
    exponent = exponent.clip(-_SCALE_BIAS, _SCALE_BIAS)
    scaled = np.ldexp(np.where(finite, blocks, 0), -exponent).clip(-largest, largest)
    scales = np.where(finite, exponent + _SCALE_BIAS, _SCALE_NAN).astype(np.uint8).view(SCALE_TYPE)
    return _unblocked(scaled.astype(dtype), axis), _unblocked(scales, axis)


def dequantize_mx(elements: ArrayLike, scales: ArrayLike, axis: int = -1) -> Array:
    """Give the float32 values that MX elements and their scales stand for."""
    blocks, factors = _blocks(elements, axis), _as_array("scales", scales)
    wanted = np.moveaxis(blocks[..., 0], -1, axis).shape
    if factors.dtype != SCALE_TYPE or factors.shape != wanted:
        raise InvalidArgument(
            f"scales must be {SCALE_TYPE} of shape {wanted}, not {factors.dtype} {factors.shape}"
        )
    with np.errstate(over="ignore"):
        values = blocks * np.moveaxis(factors, axis, -1).astype(np.float32)[..., np.newaxis]
        return _unblocked(values.astype(np.float32), axis)


def pack_bits(elements: Array, bits: int, fill: int = 0) -> Array:
    """Pack each row into a little-endian bit stream, which `fill` brings to whole bytes."""
    codes = np.ascontiguousarray(elements).view(np.uint8)
    if bits >= 8:
        return codes
    group_bits = lcm(bits, 8)
    per_group, group_bytes = group_bits // bits, group_bits // 8
    if missing := -codes.shape[-1] % per_group:
        codes = np.concatenate([codes, np.full((*codes.shape[:-1], missing), fill, np.uint8)], axis=-1)
    words = np.zeros((*codes.shape[:-1], codes.shape[-1] // per_group), "<u4")
    for place in range(per_group):
        words |= (codes[..., place::per_group] & ((1 << bits) - 1)).astype(np.uint32) << (place * bits)
    packed = np.ascontiguousarray(words[..., np.newaxis].view(np.uint8)[..., :group_bytes])
    return packed.reshape(*codes.shape[:-1], words.shape[-1] * group_bytes)


def unpack_bits(packed: Array, bits: int) -> Array:
    """Undo `pack_bits` for up to 8 bits: give each whole element of a row in a byte of its own."""
    data = np.ascontiguousarray(packed).view(np.uint8)
    count, period = data.shape[-1] * 8 // bits, lcm(bits, 8) // bits
    codes = np.empty((*data.shape[:-1], count), np.uint8)
    for place in range(min(period, count)):
        (byte, shift), into = divmod(place * bits, 8), codes[..., place::period]
        low, high = (data[..., at :: period * bits // 8][..., : into.shape[-1]] for at in (byte, byte + 1))
        into[...] = (low >> shift | high << 8 - shift if shift + bits > 8 else low >> shift) & (1 << bits) - 1
    return codes


def used_scales(packed: Array, codes: Array) -> Array:
    """List the distinct scales of the MXFP4 or MXFP8 blocks that are not all zero."""
    counts = np.bincount(_codes_in_use(packed, codes, _SCALE_NAN).ravel())
    scales: Array = np.flatnonzero(counts).astype(np.uint8).view(SCALE_TYPE)
    return scales


def shifted_scales(packed: Array, codes: Array, shift: int = 0) -> Array:
    """Multiply those scales by 2 ** shift. A block of zeros gets 1, since 0 times an overflow is NaN."""
    shifted = _codes_in_use(packed, codes + np.uint8(shift % 256), _SCALE_BIAS)
    return np.where(codes == _SCALE_NAN, codes, shifted)


def _codes_in_use(packed: Array, codes: Array, otherwise: int) -> Array:
    words = np.ascontiguousarray(packed).view(np.uint64)
    words = words[..., ::2] | words[..., 1::2]  # of 16 bytes
    if words.shape[-1] == codes.shape[-1]:
        has_magnitude = words & np.uint64(0x7777777777777777) != 0
    else:
        has_magnitude = (words[..., ::2] | words[..., 1::2]) & np.uint64(0x7F7F7F7F7F7F7F7F) != 0
    return np.where(has_magnitude, codes, np.uint8(otherwise))


def _as_array(name: str, values: ArrayLike) -> Array:
    """Read a PyTorch tensor of any type and device, or whatever NumPy reads."""
    tensor: Any = values
    return view(name, tensor.cpu(), 0).host("MX") if is_torch(values) else np.asarray(values)


def _blocks(values: ArrayLike, axis: int) -> Array:
    try:
        array = _as_array("values", values)
        array = array.astype(np.promote_types(array.dtype, np.float32))
        rows = np.moveaxis(array, axis, -1)
    except (TypeError, ValueError) as error:
        raise InvalidArgument(f"MX needs an array of real numbers with an axis {axis}: {error}") from error
    if array.dtype.kind != "f":
        raise InvalidArgument(f"MX needs real numbers, not {array.dtype}")
    if rows.shape[-1] % MX_BLOCK:
        raise InvalidArgument(f"axis {axis} has {rows.shape[-1]} elements, not a multiple of {MX_BLOCK}")
    return rows.reshape(*rows.shape[:-1], rows.shape[-1] // MX_BLOCK, MX_BLOCK)


def _unblocked(blocks: Array, axis: int) -> Array:
    return np.moveaxis(blocks.reshape(*blocks.shape[:-2], blocks.shape[-2] * blocks.shape[-1]), -1, axis)
