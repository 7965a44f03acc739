# yaml-language-server: $schema=spec.schema.json
# B prepared once with Library.prepare, and loaded straight into registers.
targets: [gfx942, gfx950]
defaults: {d: bf16, layout: TN, tiled_b: true, waves: 1x4}
solutions:
  - {a: bf16, tile: [128x128x64, 32x128x64]}
  - {a: bf16, tile: 256x256x64, only_on: [gfx950]}
  - {a: fp8, tile: 256x256x128, only_on: [gfx950]}
  - {a: mxfp6, tile: 256x256x256, only_on: [gfx950]}
  - {a: mxfp4, tile: [256x256x256, 32x128x256], only_on: [gfx950]}
