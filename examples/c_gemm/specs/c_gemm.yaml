targets: [gfx942, gfx950]
defaults: {a: f16, d: f32, layout: TN}
solutions:
  - {tile: 32x32x64, waves: 1x1, split_k: [1, 4]}
