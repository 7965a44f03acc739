# D = clamp(alpha * A @ B + beta * C + bias, 0, 6). Check it with `subtile verify -C examples/clamp`.
targets: [gfx942, gfx950]
solutions:
  - a: bf16
    d: bf16
    layout: TN
    tile: 64x64x64
    waves: 2x2
    bias: f32
    fragments: {epilogue: fragments/clamp.py:relu6}
