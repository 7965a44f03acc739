# yaml-language-server: $schema=spec.schema.json
# Linear layers with quantized weights, which are A. See docs/formats.md.
targets: [gfx90a, gfx942, gfx950, gfx1100, gfx1101, gfx1102, gfx1150, gfx1151, gfx1200, gfx1201]
defaults: {layout: TN, b: bf16, d: bf16, bias: any, activation: any, residual: true, gate: [false, true]}
solutions:
  - {a: [u4, mxfp4], tile: 64x32x128, waves: 4x1}
  - {a: [u4, mxfp4], b: f16, d: f16, tile: 64x32x128, waves: 4x1}
  - {a: [fp8, fp8_fnuz, i8], scale: any, tile: 64x32x128, waves: 4x1}
  - {a: [fp8, fp8_fnuz, i8], b: f16, d: f16, scale: any, tile: 64x32x128, waves: 4x1}
  - {a: fp8, b: fp8, scale: block, tile: 64x32x128, waves: 4x1, only_on: [gfx950, gfx1200, gfx1201]}
  - {a: fp8_fnuz, b: fp8_fnuz, scale: block, tile: 64x32x128, waves: 4x1, only_on: [gfx942]}
  - {a: mxfp4, b: [mxfp4, mxfp6, mxbf6, mxfp8, mxbf8], plain_scales: true, tile: 64x32x256, waves: 4x1, only_on: [gfx950]}
