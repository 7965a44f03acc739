"""Open a built library, choose a kernel for a problem, pack its arguments and launch it.

A call passes through `request` (what was asked), `routes` (the ways to put it to a kernel), `selection`
(the best kernel for each) and `call` (its arguments) to a device.
"""
