# The candidates for `subtile tune`.
targets: [gfx950]
defaults: {a: bf16, d: bf16, layout: TN, waves: 1x1}
solutions:
  - tile: [16x16x64, 32x16x64, 32x32x64]
