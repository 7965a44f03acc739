# yaml-language-server: $schema=spec.schema.json
# Double precision.
targets: [gfx90a, gfx942, gfx950]
defaults: {a: f64, d: f64, layout: [TN, NN, NT, TT], waves: 2x2}
solutions:
  - {tile: 128x128x16}
  - {tile: 32x32x16, layout: [TN, NN]}
