"""The part of RMSNorm that needs every element: each token's sum of squares, and the product with gamma.

A token is a column of D. Its norm is `weighted / sqrt(squares / M + eps)`. That factor commutes with the
next GEMM, which can therefore read `weighted` and take the factor as `scale_b`.
"""

from subtile.isa import op


def rms_norm(context):
    squares, weighted = context.outputs["squares"], context.outputs["weighted"]
    for at, x in enumerate(context.values):
        yield op.v_mul_f32(squares[at], x, x)
        yield op.v_mul_f32(weighted[at], x, context.arguments["gamma"][at])


rms_norm.arguments = {"gamma": "m bf16"}
rms_norm.outputs = {"squares": "n sum", "weighted": "matrix bf16"}
rms_norm.reference = lambda x, gamma: (x, {"squares": x * x, "weighted": x * gamma})
