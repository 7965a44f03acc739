"""A layer of a model as one GEMM: the weight is the kernel's A, x is its B, and tokens run along N.

`weights` has one class for each format of weight. `request` checks a call's arguments and puts them to a
kernel, and `runner` launches it, and caches the plan of a call on the GPU.
`tracking` finds the calls that PyTorch must know of, and `derivatives` makes those.
"""
