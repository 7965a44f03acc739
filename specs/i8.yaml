# yaml-language-server: $schema=spec.schema.json
# 8-bit integers, summed exactly in 32 bits.
targets: [gfx942, gfx950]
defaults: {a: i8, d: i32, layout: [TN, NN, NT, TT], waves: 2x2}
solutions:
  - {tile: [256x256x128, 128x128x128]}
  - {tile: 128x32x128, waves: 4x1}
