"""Machine code to text, through the LLVM that the rocm-llvm-python wheel carries."""

import ctypes
import functools
import importlib.resources

_LONGEST_TEXT = 512


@functools.cache
def _llvm() -> ctypes.CDLL:
    # PyDLL keeps the GIL during a call, which makes the shared disassemblers safe for threads.
    llvm = ctypes.PyDLL(str(importlib.resources.files("rocm.llvm") / "librocmllvm.so"))
    llvm.LLVMInitializeAMDGPUTargetInfo()
    llvm.LLVMInitializeAMDGPUTargetMC()
    llvm.LLVMInitializeAMDGPUDisassembler()
    pointer, text, u64 = ctypes.c_void_p, ctypes.c_char_p, ctypes.c_uint64
    llvm.LLVMCreateDisasmCPU.restype = pointer
    llvm.LLVMCreateDisasmCPU.argtypes = [text, text, pointer, ctypes.c_int, pointer, pointer]
    llvm.LLVMDisasmInstruction.restype = ctypes.c_size_t
    llvm.LLVMDisasmInstruction.argtypes = [pointer, text, u64, u64, text, ctypes.c_size_t]
    return llvm


class Disassembler:
    """Decodes one instruction at a time for one target, and remembers every encoding that it has seen."""

    LONGEST_INSTRUCTION = 16

    def __init__(self, target: str) -> None:
        self._context = _llvm().LLVMCreateDisasmCPU(
            b"amdgcn-amd-amdhsa", target.encode(), None, 0, None, None
        )
        self._texts: dict[bytes, str] = {}

    def decode(self, code: bytes, offset: int = 0) -> tuple[bytes, str] | None:
        """The encoding and text of the instruction at `offset`, or None if the bytes are not one."""
        # No encoding is a prefix of another, so a remembered prefix settles the length too.
        for size in (8, 4, 16):
            encoding = code[offset : offset + size]
            if text := self._texts.get(encoding):
                return encoding, text
        window = code[offset : offset + self.LONGEST_INSTRUCTION]
        output = ctypes.create_string_buffer(_LONGEST_TEXT)
        size = _llvm().LLVMDisasmInstruction(self._context, window, len(window), 0, output, _LONGEST_TEXT)
        if not size:
            return None
        encoding = window[:size]
        text = self._texts[encoding] = output.value.decode().strip()
        return encoding, text


@functools.cache
def disassembler(target: str) -> Disassembler:
    """The process's shared disassembler for `target`."""
    return Disassembler(target)
