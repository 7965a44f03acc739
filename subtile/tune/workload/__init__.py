"""The problems to tune for, from the files that users already have. See docs/tuning.md.

A format is one module. It turns each row into `GemmCall`s in the kernel's terms, whatever M and N mean there.
"""
