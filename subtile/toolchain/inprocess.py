"""LLVM's assembler inside this process, through its stable C API.

The wheel's own bindings take 0.1 s to import and cannot take a Python diagnostic handler. Without a
handler, LLVM ends the process at the first bad instruction.
"""

import ctypes
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_void_p
from functools import cache
from pathlib import Path

from subtile.toolchain.listing import TRIPLE

_HANDLER = ctypes.CFUNCTYPE(None, c_void_p, c_void_p)
_OBJECT_FILE = 1
_PROTOTYPES = {
    "LLVMContextCreate": (c_void_p, []),
    "LLVMContextDispose": (None, [c_void_p]),
    "LLVMContextSetDiagnosticHandler": (None, [c_void_p, _HANDLER, c_void_p]),
    "LLVMModuleCreateWithNameInContext": (c_void_p, [c_char_p, c_void_p]),
    "LLVMSetTarget": (None, [c_void_p, c_char_p]),
    "LLVMSetModuleInlineAsm2": (None, [c_void_p, c_char_p, c_size_t]),
    "LLVMGetTargetFromTriple": (c_int, [c_char_p, POINTER(c_void_p), POINTER(c_char_p)]),
    "LLVMCreateTargetMachine": (c_void_p, [c_void_p, c_char_p, c_char_p, c_char_p, c_int, c_int, c_int]),
    "LLVMTargetMachineEmitToMemoryBuffer": (
        c_int,
        [c_void_p, c_void_p, c_int, POINTER(c_char_p), POINTER(c_void_p)],
    ),
    "LLVMGetBufferStart": (c_void_p, [c_void_p]),
    "LLVMGetBufferSize": (c_size_t, [c_void_p]),
    "LLVMDisposeMemoryBuffer": (None, [c_void_p]),
}


def assemble(library: Path, source: str, target: str) -> bytes | None:
    """Give an object file, or None if LLVM had anything to say about the source."""
    llvm = _load(library)
    complaints: list[int] = []
    handler = _HANDLER(lambda diagnostic, _: complaints.append(diagnostic))
    context = llvm.LLVMContextCreate()
    try:
        llvm.LLVMContextSetDiagnosticHandler(context, handler, None)
        module = llvm.LLVMModuleCreateWithNameInContext(b"lines", context)
        llvm.LLVMSetTarget(module, TRIPLE.encode())
        text = source.encode()
        llvm.LLVMSetModuleInlineAsm2(module, text, len(text))
        buffer, message = c_void_p(), c_char_p()
        failed = llvm.LLVMTargetMachineEmitToMemoryBuffer(
            _machine(library, target), module, _OBJECT_FILE, byref(message), byref(buffer)
        )
        data = ctypes.string_at(llvm.LLVMGetBufferStart(buffer), llvm.LLVMGetBufferSize(buffer))
        llvm.LLVMDisposeMemoryBuffer(buffer)
        return None if failed or complaints else data
    finally:
        llvm.LLVMContextDispose(context)  # and its module


@cache
def _load(library: Path) -> ctypes.CDLL:
    llvm = ctypes.CDLL(str(library))
    for name, (result, arguments) in _PROTOTYPES.items():
        function = getattr(llvm, name)
        function.restype, function.argtypes = result, arguments
    for part in ("TargetInfo", "Target", "TargetMC", "AsmPrinter", "AsmParser"):
        getattr(llvm, f"LLVMInitializeAMDGPU{part}")()
    return llvm


@cache
def _machine(library: Path, target: str) -> int:
    llvm = _load(library)
    backend = c_void_p()
    llvm.LLVMGetTargetFromTriple(TRIPLE.encode(), byref(backend), byref(c_char_p()))
    machine: int = llvm.LLVMCreateTargetMachine(backend, TRIPLE.encode(), target.encode(), b"", 0, 0, 0)
    return machine
