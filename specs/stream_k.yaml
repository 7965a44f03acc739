# yaml-language-server: $schema=spec.schema.json
# For sizes whose tiles do not fill the GPU, or fill it a little more than a whole number of times.
targets: [gfx90a, gfx942, gfx950, gfx1100, gfx1101, gfx1102, gfx1103, gfx1150, gfx1151, gfx1152, gfx1153, gfx1200, gfx1201]
defaults: {layout: TN, waves: 2x2, stream_k: true, bias: any, activation: any, residual: true}
solutions:
  - {a: bf16, d: bf16, tile: 256x256x64, only_on: [gfx950]}
  - {a: fp8, d: bf16, tile: 256x256x128, scale: any, only_on: [gfx950]}
  - {a: bf16, d: bf16, tile: 128x128x64, only_on: &mi300 [gfx942, gfx950]}
  - {a: f16, d: f16, tile: 128x128x64, only_on: *mi300}
  - {a: [fp8, fp8_fnuz], d: bf16, tile: 128x128x128, scale: any, only_on: *mi300}
  - a: bf16
    d: bf16
    tile: 128x128x32
    only_on: &others [gfx90a, gfx1100, gfx1101, gfx1102, gfx1103, gfx1150, gfx1151, gfx1152, gfx1153, gfx1200, gfx1201]
  - {a: f16, d: f16, tile: 128x128x32, only_on: *others}
