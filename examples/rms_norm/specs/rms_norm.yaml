# A projection that adds the residual and starts the next RMSNorm. Check it with `subtile verify -C examples/rms_norm`.
targets: [gfx942, gfx1201]
solutions:
  - a: bf16
    d: bf16
    layout: TN
    tile: 64x32x64
    waves: 2x2
    residual: true
    fragments: {operation: fragments/rms_norm.py:rms_norm}
