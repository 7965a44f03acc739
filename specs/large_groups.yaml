# Written by `subtile cover`, from the grid of this name.
# yaml-language-server: $schema=spec.schema.json
# Checksum: b65d9c60
targets: [gfx90a, gfx942, gfx950, gfx1250, gfx1100, gfx1101, gfx1102, gfx1103, gfx1150, gfx1151, gfx1152, gfx1153, gfx1200, gfx1201]
defaults: {layout: TN, large_groups: true, bias: any, activation: any, residual: true}
solutions:
  - {only_on: &like_gfx1100 [gfx1100, gfx1101, gfx1150, gfx1152, gfx1153], a: u4, b: bf16, d: bf16, tile: 64x4x512, waves: 1x1, source_swap: true, waves_k: 4}
  - {only_on: [gfx1100, gfx1101], a: u4, b: bf16, d: bf16, tile: 32x16x512, waves: 1x1, source_swap: true, waves_k: 4}
  - {only_on: &like_gfx1102 [gfx1102, gfx1103, gfx1151], a: u4, b: bf16, d: bf16, tile: 64x8x256, waves: 1x1, source_swap: true, waves_k: 4}
  - {only_on: &like_gfx1150 [gfx1150, gfx1152, gfx1153], a: u4, b: bf16, d: bf16, tile: 64x16x256, waves: 1x1, source_swap: true, waves_k: 4}
  - {only_on: &rdna4 [gfx1200, gfx1201], a: u4, b: bf16, d: bf16, tile: 64x16x512, waves: 1x1, source_swap: true, waves_k: 4}
  - {only_on: gfx1250, a: u4, b: bf16, d: bf16, tile: 32x16x256, waves: 1x1, source_swap: true, waves_k: 4}
  - {only_on: gfx1250, a: u4, b: bf16, d: bf16, tile: 64x16x256, waves: 1x1, source_swap: true, stream_k: true, waves_k: 4}
  - {only_on: gfx90a, a: u4, b: bf16, d: bf16, tile: 32x16x512, waves: 1x1, source_swap: true, waves_k: 4}
  - {only_on: gfx942, a: u4, b: bf16, d: bf16, tile: 32x16x256, waves: 1x1, source_swap: true, waves_k: 4}
  - {only_on: gfx942, a: u4, b: bf16, d: bf16, tile: 64x16x512, waves: 1x1, source_swap: true, stream_k: true, waves_k: 4}
  - {only_on: gfx950, a: u4, b: bf16, d: bf16, tile: 32x16x512, waves: 1x1, source_swap: true, waves_k: 4}
  - {only_on: gfx950, a: u4, b: bf16, d: bf16, tile: 64x16x512, waves: 1x1, source_swap: true, stream_k: true, waves_k: 4}

  - {only_on: *like_gfx1100, a: u4, b: f16, d: f16, tile: 64x4x512, waves: 1x1, source_swap: true, waves_k: 4}
  - {only_on: *like_gfx1102, a: u4, b: f16, d: f16, tile: 64x8x256, waves: 1x1, source_swap: true, waves_k: 4}
  - {only_on: *like_gfx1150, a: u4, b: f16, d: f16, tile: 64x16x256, waves: 1x1, source_swap: true, waves_k: 4}
  - {only_on: *rdna4, a: u4, b: f16, d: f16, tile: 64x16x512, waves: 1x1, source_swap: true, waves_k: 4}
  - {only_on: gfx1250, a: u4, b: f16, d: f16, tile: 64x16x256, waves: 1x1, source_swap: true, stream_k: [true, false], waves_k: 4}
  - {only_on: gfx90a, a: u4, b: f16, d: f16, tile: 32x16x512, waves: 1x1, source_swap: true, waves_k: 4}
  - {only_on: gfx942, a: u4, b: f16, d: f16, tile: 32x16x256, waves: 1x1, source_swap: true, waves_k: 4}
  - {only_on: gfx942, a: u4, b: f16, d: f16, tile: 64x16x512, waves: 1x1, source_swap: true, stream_k: true, waves_k: 4}
  - {only_on: gfx950, a: u4, b: f16, d: f16, tile: 32x16x512, waves: 1x1, source_swap: true, waves_k: 4}
  - {only_on: gfx950, a: u4, b: f16, d: f16, tile: 64x16x512, waves: 1x1, source_swap: true, stream_k: true, waves_k: 4}
