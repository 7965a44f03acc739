"""ReLU6 as an epilogue fragment. It has no waits and no nops: the build inserts them."""

import numpy as np

from subtile.isa import op


def relu6(context):
    limit = context.sgprs[0]
    yield op.s_mov_b32(limit, 6.0)
    for value in context.values:
        yield op.v_med3_f32(value, value, 0.0, limit)


# `subtile verify` applies this to its own f32 results, and expects the kernel to match.
relu6.reference = lambda values: np.clip(values, 0, 6)
