# yaml-language-server: $schema=spec.schema.json
# Every option of `grouped_linear`: for each type, one kernel with a gate and one without.
# An expert seldom has many tokens, so most tiles are narrow.
targets: [gfx90a, gfx942, gfx950, gfx1100, gfx1101, gfx1102, gfx1103, gfx1150, gfx1151, gfx1152, gfx1153, gfx1200, gfx1201]
defaults:
  layout: TN
  waves: 4x1
  grouped: experts
  column_scale: true
  bias: any
  activation: any
  residual: true
  gate: [false, true]
solutions:
  - {a: f32, d: f32, tile: 64x16x16}
  - {a: bf16, d: bf16, tile: 64x16x128}
  - {a: f16, d: f16, tile: 64x16x128}
  - {a: [i8, fp8, fp8_fnuz], d: bf16, tile: 64x16x128, scale: any}
  - {a: fp8, b: fp8, d: bf16, tile: 64x16x128, scale: block, only_on: [gfx950, gfx1200, gfx1201]}
  - {a: fp8_fnuz, d: bf16, tile: 64x16x128, scale: block}
  - {a: [u4, mxfp4], b: bf16, d: bf16, tile: 64x16x128}
  - {a: [u4, mxfp4], b: f16, d: f16, tile: 64x16x128}
  - {a: [i8, fp8, fp8_fnuz], b: bf16, d: bf16, tile: 64x16x128, scale: any}
  - {a: [i8, fp8, fp8_fnuz], b: f16, d: f16, tile: 64x16x128, scale: any}
  - {a: mxfp4, b: [mxfp4, mxfp6, mxbf6, mxfp8, mxbf8], d: bf16, tile: 64x32x256, plain_scales: true, only_on: [gfx950]}

  - {a: bf16, d: bf16, tile: 128x128x64, waves: 2x2, only_on: &mi300 [gfx942, gfx950]}
  - {a: [fp8, fp8_fnuz], d: bf16, tile: 128x128x128, waves: 2x2, scale: any, only_on: *mi300}
