"""Binds each opcode to an executor of the core, with its operands and modifiers."""
