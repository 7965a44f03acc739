"""Kernels that are tuned, generated and verified when a call first needs them.

The runtime sees only `selector.OnDemand`, as a `runtime.catalog.Maker`. That imports the tuner, the generator
and the verifier only when the cache lacks something, so a warm start and a light install do without them.
"""
