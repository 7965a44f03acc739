# yaml-language-server: $schema=spec.schema.json
# Quantized weights on MI300 and MI350, with tiles for the two ends of the range that `subtile cover` passes over.
targets: [gfx942, gfx950]
defaults: {layout: TN, b: bf16, d: bf16, waves: 4x1, bias: any, activation: any, residual: true}
solutions:
  # Up to 16 tokens.
  - &decode {a: [u4, mxfp4], tile: 32x16x1024, waves: 2x1, waves_k: 4, only_on: [gfx942]}
  - {<<: *decode, tile: 32x16x2048, only_on: [gfx950]}
  - {a: mxfp4, tile: 32x4x4096, mfma: 4x4x64, read_a: direct, waves_k: 2, only_on: [gfx950]}
  - {a: [fp8, fp8_fnuz, i8], scale: any, tile: 32x16x512, waves: 2x1, waves_k: 4}
  - {a: u4, large_groups: true, source_swap: true, tile: 32x16x1024, waves: 1x1, waves_k: 8, gate: true}

  # Many tokens.
  - {a: mxfp4, tile: 256x128x128, only_on: [gfx950]}
  - {a: u4, tile: 256x256x64, read_a: direct, only_on: [gfx950]}
  - {a: [u4, mxfp4], tile: 256x128x64, read_a: direct, only_on: [gfx942]}
  - {a: [fp8, fp8_fnuz, i8], scale: any, tile: 256x128x64}
  - {a: fp8, b: fp8, scale: block, tile: 256x192x128, waves: 2x4, only_on: [gfx950]}
  - {a: mxfp4, b: [mxfp4, mxfp8], plain_scales: true, tile: 256x128x256, waves: 1x4, only_on: [gfx950]}
