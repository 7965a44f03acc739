# yaml-language-server: $schema=spec.schema.json
# Every option of `linear`, for weights of x's own type: one kernel with a gate and one without.
# The 16-bit entries that other files have too are built once.
targets: [gfx90a, gfx942, gfx950, gfx1100, gfx1101, gfx1102, gfx1150, gfx1151, gfx1200, gfx1201]
defaults: {layout: TN, waves: 2x2, bias: any, activation: any, residual: true}
solutions:
  - {a: f32, d: f32, tile: 32x32x16, gate: [false, true]}
  - {a: [i8, fp8, fp8_fnuz], d: bf16, tile: 64x64x64, scale: any, gate: [false, true]}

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
    only_on: &radeon [gfx1100, gfx1101, gfx1102, gfx1150, gfx1151, gfx1200, gfx1201]
  - {a: f16, d: f16, tile: 64x64x32, bias_axis: any, only_on: *radeon}
  - {a: f16, d: f16, tile: 64x64x32, gate: true, only_on: *radeon}

  # A few tokens, with no second copy of the weight as decode.yaml's `tiled_a` kernels need.
  - &few {a: bf16, d: bf16, tile: 32x16x256, waves: 2x1, lds_buffers: 4, gate: [false, true], only_on: [gfx950]}
  - {<<: [&f16 {a: f16, d: f16}, *few]}
  - {<<: [&bytes {a: [i8, fp8, fp8_fnuz], scale: any, tile: 32x16x512}, *few]}
  - {<<: *few, tile: 32x64x128, waves: 2x2}
  - &few_older {<<: *few, waves_k: 2, lds_buffers: 2, only_on: [gfx90a, gfx942]}
  - {<<: [*f16, *few_older]}
  - {<<: [*bytes, *few_older], only_on: [gfx942]}
  - {<<: *few_older, tile: 32x64x128, waves: 1x1, waves_k: 4, only_on: [gfx942]}
