"""Fragments: the functions that templates call. Each returns instructions, without waits or nops."""
