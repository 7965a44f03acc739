"""Gemma's logit soft cap, cap * tanh(x / cap), and then a factor for each column, such as 1 / temperature."""

from math import e, log2

import numpy as np

from subtile.isa import op


def soft_cap(context):
    cap, factor = context.arguments["cap"], context.arguments["factor"]
    slope, gain = context.vgprs[0], context.vgprs[1]
    yield op.v_rcp_f32(slope, cap)
    yield op.v_mul_f32(slope, 2 * log2(e), slope)
    yield op.v_mul_f32(gain, cap, factor)
    for x in context.values:  # tanh(u) = 1 - 2 / (exp(2u) + 1)
        yield op.v_mul_f32(x, slope, x)
        yield op.v_exp_f32(x, x)
        yield op.v_add_f32(x, 1.0, x)
        yield op.v_rcp_f32(x, x)
        yield op.v_fma_f32(x, x, -2.0, 1.0)
        yield op.v_mul_f32(x, gain, x)


soft_cap.arguments = {"cap": "scalar", "factor": "n"}
soft_cap.reference = lambda values, cap, factor: factor * cap * np.tanh(values / cap)
soft_cap.tolerance = 1e-5
