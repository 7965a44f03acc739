# yaml-language-server: $schema=spec.schema.json
# Every option of `linear`, for weights of x's own type: one kernel with a gate and one without.
# The 16-bit entries that other files have too are built once.
targets: [gfx90a, gfx942, gfx950, gfx1100, gfx1101, gfx1102, gfx1103, gfx1150, gfx1151, gfx1152, gfx1153, gfx1200, gfx1201]
defaults: {layout: TN, waves: 2x2, bias: any, activation: any, residual: true}
solutions:
  - {a: f32, d: f32, tile: 32x32x16, gate: [false, true]}
  - {a: [i8, fp8, fp8_fnuz], d: bf16, tile: 64x64x64, scale: any, gate: [false, true]}
  - {a: [i8, fp8, fp8_fnuz], d: f16, tile: 64x64x64, scale: any}

  - {a: bf16, d: bf16, tile: 128x128x64, bias_axis: any, only_on: &mi300 [gfx942, gfx950]}
  - {a: f16, d: f16, tile: 128x128x64, bias_axis: any, only_on: *mi300}
  - {a: bf16, d: bf16, tile: 64x128x64, gate: true, only_on: *mi300}
  - {a: f16, d: f16, tile: 64x128x64, gate: true, only_on: *mi300}
  - {a: [fp8, fp8_fnuz], d: bf16, tile: 128x128x128, scale: any, only_on: *mi300}

  - {a: bf16, d: bf16, tile: 64x64x32, only_on: [gfx90a]}
  - {a: f16, d: f16, tile: 128x128x32, bias_axis: any, only_on: [gfx90a]}
  - {a: bf16, d: bf16, tile: 64x128x32, gate: true, only_on: [gfx90a]}
  - {a: f16, d: f16, tile: 64x64x32, gate: true, only_on: [gfx90a]}

  - a: bf16
    d: bf16
    tile: 64x64x32
    gate: [false, true]
    only_on: &radeon [gfx1100, gfx1101, gfx1102, gfx1103, gfx1150, gfx1151, gfx1152, gfx1153, gfx1200, gfx1201]
  - {a: f16, d: f16, tile: 64x64x32, bias_axis: any, only_on: *radeon}
  - {a: f16, d: f16, tile: 64x64x32, gate: true, only_on: *radeon}
