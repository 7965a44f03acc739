# yaml-language-server: $schema=spec.schema.json
# Every option of `linear` and `grouped_linear`, for quantized weights, which are A. See docs/formats.md.
targets: [gfx90a, gfx942, gfx950, gfx1100, gfx1101, gfx1102, gfx1150, gfx1151, gfx1200, gfx1201]
defaults: {layout: TN, b: bf16, d: bf16, waves: 4x1, bias: any, activation: any, residual: true, gate: [false, true]}
solutions:
  # Each format, for any size. A wave has 16 rows, so a gate's halves may have any number.
  - &four {a: [u4, mxfp4], tile: 64x32x128}
  - &four_f16 {<<: *four, b: f16, d: f16}
  - &eight {a: [fp8, fp8_fnuz, i8], scale: any, tile: 64x32x64}
  - &eight_f16 {<<: *eight, b: f16, d: f16}
  - &block {a: fp8, b: fp8, scale: block, tile: 64x32x128, only_on: [gfx950, gfx1200, gfx1201]}
  - &block_fnuz {<<: *block, a: fp8_fnuz, b: fp8_fnuz, only_on: [gfx942]}
  - &mx {a: mxfp4, b: [mxfp4, mxfp6, mxbf6, mxfp8, mxbf8], plain_scales: true, tile: 64x32x256, only_on: [gfx950]}

  # The same for experts.
  - {<<: [&experts {grouped: experts, column_scale: true, tile: 64x16x128}, *four]}
  - {<<: [*experts, *four_f16]}
  - {<<: [{tile: 64x16x64}, *experts, *eight]}
  - {<<: [{tile: 64x16x64}, *experts, *eight_f16]}
  - {<<: [*experts, *block]}
  - {<<: [*experts, *block_fnuz]}
  - {<<: [{tile: 64x16x256}, *experts, *mx]}
