"""Instructions as shared, immutable values that declare what they read and write.

    op.v_add_u32(v(2), 16, v(1))                       # typed and checked
    parse("v_add_u32 v2, 16, v1")                      # the same, from text

Passes work from these declarations alone, so nobody counts waits by hand.
"""

from subtile.isa.instruction import Comment, Instruction, IsaError, Item, Label, await_, barrier, op
from subtile.isa.naming import RegisterName, with_register_names
from subtile.isa.opcodes import Trait
from subtile.isa.parser import parse
from subtile.isa.registers import EXEC, M0, VCC, Register, a, s, v

__all__ = [
    "EXEC",
    "M0",
    "VCC",
    "Comment",
    "Instruction",
    "IsaError",
    "Item",
    "Label",
    "Register",
    "RegisterName",
    "Trait",
    "a",
    "await_",
    "barrier",
    "op",
    "parse",
    "s",
    "v",
    "with_register_names",
]
