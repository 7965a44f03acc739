# Logits with a soft cap. Check it with `subtile verify -C examples/soft_cap`.
targets: [gfx942, gfx950]
solutions:
  - a: bf16
    d: f32
    layout: TN
    tile: 64x64x64
    waves: 2x2
    fragments: {operation: fragments/soft_cap.py:soft_cap}
