# The kernels that SmolLM2 needs for a short prompt. The top-level specs serve it too.
targets: [gfx950, gfx1201]
defaults: {b: bf16, d: bf16, layout: TN, tile: 64x16x64, waves: 4x1}
solutions:
  - {a: [bf16, u4]}
