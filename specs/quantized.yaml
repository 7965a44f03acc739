# yaml-language-server: $schema=spec.schema.json
# Every option of `linear`, for quantized weights, which are A. See docs/formats.md.
targets: [gfx90a, gfx942, gfx950, gfx1100, gfx1101, gfx1102, gfx1103, gfx1150, gfx1151, gfx1152, gfx1153, gfx1200, gfx1201]
defaults: {layout: TN, b: bf16, d: bf16, waves: 4x1, bias: any, activation: any, residual: true}
solutions:
  # Each format, with a gate and without. A wave has 16 rows, so a gate's halves may have any number.
  - &four {a: [u4, mxfp4], tile: 64x32x128, gate: [false, true], only_on: &cdna [gfx90a, gfx942, gfx950]}
  - &four_on_rdna
    <<: *four
    tile: 64x32x64
    only_on: &rdna [gfx1100, gfx1101, gfx1102, gfx1103, gfx1150, gfx1151, gfx1152, gfx1153, gfx1200, gfx1201]
  - &eight {a: [fp8, fp8_fnuz, i8], scale: any, tile: 64x32x64, gate: [false, true]}
  - {<<: [&f16 {b: f16, d: f16}, *four]}
  - {<<: [*f16, *four_on_rdna]}
  - {<<: [*f16, *eight]}
  - {<<: [&block {a: fp8, b: fp8, scale: block, only_on: [gfx950, gfx1200, gfx1201]}, *four]}
  - {<<: [&block_fnuz {a: fp8_fnuz, b: fp8_fnuz, scale: block, only_on: [gfx942]}, *four]}
  - {<<: [{d: f16, gate: false}, *block, *four]}
  - {<<: [{d: f16, gate: false}, *block_fnuz, *four]}
  - &mx
    a: mxfp4
    b: [mxfp4, mxfp6, mxbf6, mxfp8, mxbf8]
    plain_scales: true
    tile: 64x32x256
    gate: [false, true]
    only_on: [gfx950]

  # Up to 16 tokens.
  - &decode {a: [u4, mxfp4], tile: 32x16x1024, waves: 2x1, waves_k: 4, only_on: [gfx942]}
  - {<<: *decode, tile: 32x16x2048, only_on: [gfx950]}
  - {a: mxfp4, tile: 32x4x4096, mfma: 4x4x64, read_a: direct, waves_k: 2, only_on: [gfx950]}
  - {a: mxfp4, tile: 128x16x512, waves_k: 2, stream_k: true, only_on: [gfx950]}
  - {<<: *decode, a: [fp8, fp8_fnuz, i8], scale: any, tile: 32x16x512, only_on: [gfx942, gfx950]}
  - {<<: [{only_on: [gfx950]}, *block, *decode]}
  - {<<: [*block_fnuz, *decode]}
  - &large_groups
    a: u4
    large_groups: true
    source_swap: true
    tile: 32x16x1024
    waves: 1x1
    waves_k: 8
    only_on: [gfx942, gfx950]
  - &on_mi200 {<<: *large_groups, tile: 128x16x256, waves: 2x1, waves_k: 2, stream_k: true, only_on: [gfx90a]}
  - &on_rdna {<<: *large_groups, tile: 64x16x256, waves_k: 4, only_on: *rdna}
  - {<<: *large_groups, gate: true}
  - {<<: [*f16, *large_groups]}
  - {<<: [*f16, *on_mi200]}
  - {<<: [*f16, *on_rdna]}

  # Many tokens.
  - {a: mxfp4, tile: 256x128x128, only_on: [gfx950]}
  - &prefill {a: u4, tile: 256x256x64, read_a: direct, only_on: [gfx950]}
  - &older_prefill {a: [u4, mxfp4], tile: 256x128x64, read_a: direct, only_on: [gfx942]}
  - {<<: [*f16, *prefill]}
  - {<<: [{a: u4, only_on: [gfx90a, gfx942]}, *f16, *older_prefill]}
  - {<<: *f16, a: u4, tile: 128x128x64, waves: 4x2, read_a: direct, only_on: *rdna}
  - {a: u4, tile: 128x128x32, waves: 8x1, read_a: direct, only_on: [gfx1200, gfx1201]}
  - {a: [fp8, i8], scale: any, tile: 256x128x64, only_on: [gfx950]}
  - {a: [fp8_fnuz, i8], scale: any, tile: 256x128x64, only_on: [gfx942]}
  - {<<: *block, tile: 128x128x128, waves: 1x4, only_on: [gfx950]}
  - {<<: *block, tile: 128x128x128, waves: 2x4, only_on: [gfx1200, gfx1201]}
  - {<<: *block_fnuz, tile: 128x128x128, waves: 1x4}
  - {<<: *mx, b: [mxfp4, mxfp8], tile: 256x128x256, waves: 1x4, gate: false}
