# yaml-language-server: $schema=spec.schema.json
# bf16 in every layout: large, medium and skinny tiles.
targets: [gfx942, gfx950]
defaults: {a: bf16, d: bf16, layout: [TN, NN, NT, TT]}
solutions:
  - {tile: 256x256x64, waves: 2x2}
  - {tile: 256x224x64, waves: 2x2, layout: TN, only_on: [gfx942]}
  - {tile: 128x128x64, waves: 2x2}
  - {tile: 128x32x64, waves: 4x1}
  - {tile: 32x128x64, waves: 1x4, layout: TN}
  - {tile: 128x128x64, waves: 2x2, layout: TN, d: f32}
