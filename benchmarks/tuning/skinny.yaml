# The types of problem that specs/skinny.yaml is tuned for, with `--widen`: fp8 with no epilogue but its
# scales, and routers, whose result is f32.
targets: [gfx950]
defaults: {layout: TN, tile: 64x64x128, waves: 2x2}
solutions:
  - {a: fp8, d: bf16, scale: vector}
  - {a: bf16, d: f32}
