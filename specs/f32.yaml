# yaml-language-server: $schema=spec.schema.json
# f32, and gfx942's faster xf32, which keeps 10 bits of each mantissa.
targets: [gfx942, gfx950]
defaults: {d: f32, layout: [TN, NN, NT, TT], waves: 2x2}
solutions:
  - {a: f32, tile: 128x128x32}
  - {a: f32, tile: [256x128x32, 64x32x32], layout: TN}
  - {a: xf32, tile: [256x128x32, 128x128x32, 64x32x32], only_on: [gfx942]}
