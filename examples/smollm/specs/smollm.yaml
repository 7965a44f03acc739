# The kernels that SmolLM2 needs for a short prompt, in tiles that the emulator runs quickly.
# The top-level specs serve it too.
targets: [gfx950, gfx1201]
defaults: {b: bf16, d: bf16, layout: TN, tile: 64x16x64, waves: 1x1}
solutions:
  - {a: bf16, read_a: direct, read_b: direct}
  - {a: u4}
