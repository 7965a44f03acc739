# yaml-language-server: $schema=spec.schema.json
# 8-bit floats: the OCP formats on gfx950, and the FNUZ ones on gfx942.
targets: [gfx942, gfx950]
defaults: {d: bf16, layout: [TN, NN, NT, TT], waves: 2x2}
solutions:
  - {a: fp8, tile: [256x256x128, 128x128x128], only_on: [gfx950]}
  - {a: fp8, tile: 128x32x128, waves: 4x1, only_on: [gfx950]}
  - {a: bf8, tile: 128x128x128, only_on: [gfx950]}
  - {a: fp8, b: bf8, tile: 128x128x128, layout: TN, only_on: [gfx950]}
  - {a: bf8, b: fp8, tile: 128x128x128, layout: TN, only_on: [gfx950]}

  - {a: fp8_fnuz, tile: [256x256x128, 128x128x128], only_on: [gfx942]}
  - {a: fp8_fnuz, tile: 128x32x128, waves: 4x1, only_on: [gfx942]}
  - {a: bf8_fnuz, tile: 128x128x128, only_on: [gfx942]}
  - {a: fp8_fnuz, b: bf8_fnuz, tile: 128x128x128, layout: TN, only_on: [gfx942]}
