"""Machine code to text, through LLVM's shared library."""

import ctypes
import functools
from collections.abc import Callable, Iterator

from subtile.toolchain import fixed_fields
from subtile.toolchain.search import find_llvm_library

_LONGEST_TEXT = 512
_Text = ctypes.c_char * _LONGEST_TEXT
_CDNA_VOP3, _RDNA_VOP3 = 0b110100, 0b110101
_RDNA_PACKED = 0x33
_VOP3_SOURCE_SHIFTS = (50, 41)
_INLINE_ZERO = 0x80
_COMPARISONS = range(0x20, 0x100)
_WRITES_EXEC = 0x10 << 16


@functools.cache
def _llvm() -> ctypes.CDLL:
    llvm = ctypes.PyDLL(str(find_llvm_library()))
    llvm.LLVMInitializeAMDGPUTargetInfo()
    llvm.LLVMInitializeAMDGPUTargetMC()
    llvm.LLVMInitializeAMDGPUDisassembler()
    pointer, text = ctypes.c_void_p, ctypes.c_char_p
    llvm.LLVMCreateDisasmCPUFeatures.restype = pointer
    llvm.LLVMCreateDisasmCPUFeatures.argtypes = [text, text, text, pointer, ctypes.c_int, pointer, pointer]
    return llvm


class Disassembler:
    """Decodes one instruction at a time for one target."""

    LONGEST_INSTRUCTION = 16

    def __init__(self, target: str, wide_waves: bool, guard: Callable[..., int]) -> None:
        """With RDNA's `wide_waves`, of 64, a lane mask is a pair of SGPRs.

        LLVM crashes on some invalid encodings. `guard` makes each call, given the function and its arguments.
        """
        self._call = functools.partial(guard, ctypes.cast(_llvm().LLVMDisasmInstruction, ctypes.c_void_p))
        is_rdna = target.startswith(("gfx11", "gfx12"))
        self._readings = _rdna_readings if is_rdna else _cdna_readings
        features = b"+real-true16" if is_rdna else b""  # without it, `v0.h` does not decode
        features += b",+wavefrontsize64" if is_rdna and wide_waves else b""
        self._context = _llvm().LLVMCreateDisasmCPUFeatures(
            b"amdgcn-amd-amdhsa", target.encode(), features, None, 0, None, None
        )

    def decode(self, code: bytes, offset: int = 0) -> tuple[bytes, str] | None:
        """Give the encoding and text of the instruction at `offset`, or None if the bytes are not one."""
        window = code[offset : offset + self.LONGEST_INSTRUCTION]
        output = _Text()
        for attempt, suffix in self._readings(window):
            if size := self._call(self._context, attempt, len(window), 0, output, _LONGEST_TEXT):
                text = output.value.decode(errors="replace").strip()
                return window[:size], text.replace("v_cmp", f"v_cmp{suffix}") if suffix else text
        return None


def _rdna_readings(window: bytes) -> Iterator[tuple[bytes, str]]:
    """Newer LLVMs fill unused sources of VOP3 and VOP3P with an inline zero. This one accepts only 0."""
    yield window, ""
    yield from ((other, "") for other in fixed_fields.refilled(window))
    bits = int.from_bytes(window, "little")
    for shift in _VOP3_SOURCE_SHIFTS:
        if bits >> 26 & 63 in (_RDNA_VOP3, _RDNA_PACKED) and bits >> shift & 0x1FF == _INLINE_ZERO:
            bits ^= _INLINE_ZERO << shift
            yield bits.to_bytes(len(window), "little"), ""


def _cdna_readings(window: bytes) -> Iterator[tuple[bytes, str]]:
    """This LLVM refuses a `v_cmpx` that names an SGPR pair, so that is read as its `v_cmp`, with an x."""
    yield window, ""
    bits = int.from_bytes(window, "little")
    if bits >> 26 & 63 == _CDNA_VOP3 and bits >> 16 & 0x3FF in _COMPARISONS and bits & _WRITES_EXEC:
        yield (bits ^ _WRITES_EXEC).to_bytes(len(window), "little"), "x"
