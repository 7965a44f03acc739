# Written by `subtile cover`, from the grid of this name.
# yaml-language-server: $schema=spec.schema.json
# Checksum: e6a222af
targets: [gfx942, gfx950, gfx1250, gfx1200, gfx1201]
defaults: {layout: TN, scale: any, bias: any, activation: any}
solutions:
  - {only_on: &rdna4 [gfx1200, gfx1201], a: fp8, d: [bf16, f16, f32], tile: 16x16x1024, waves: 1x1, stream_k: true, waves_k: 4}
  - {only_on: *rdna4, a: fp8, d: [bf16, f16, f32], tile: 32x32x512, waves: 2x2}
  - {only_on: *rdna4, a: fp8, d: [bf16, f16, f32], layout: [NN, NT, TT], tile: 32x32x512, waves: 1x1, stream_k: true, waves_k: 4}
  - {only_on: *rdna4, a: fp8, d: [bf16, f16, f32], layout: [NN, NT], tile: 64x32x256, waves: 2x2}
  - {only_on: *rdna4, a: fp8, d: [bf16, f16, f32], layout: TT, tile: 32x64x256, waves: 2x2}
  - {only_on: *rdna4, a: fp8, d: [bf16, f16, f32], layout: [TN, NN], tile: 128x96x128, waves: 2x2}
  - {only_on: *rdna4, a: fp8, d: [bf16, f16, f32], layout: [NT, TT], tile: 96x128x128, waves: 2x2}
  - {only_on: gfx1250, a: fp8, d: [bf16, f16, f32], tile: 16x16x512, waves: 1x1, stream_k: true, waves_k: 4}
  - {only_on: gfx1250, a: fp8, d: [bf16, f16, f32], tile: 32x16x256, waves: 2x1, waves_k: 2}
  - {only_on: gfx1250, a: fp8, d: [bf16, f16, f32], layout: NN, tile: 32x32x256, waves: 2x2}
  - {only_on: gfx1250, a: fp8, d: [bf16, f16, f32], layout: [NN, NT, TT], tile: 64x16x256, waves: 4x1, stream_k: true}
  - {only_on: gfx1250, a: fp8, d: [bf16, f16, f32], layout: [TN, NN], tile: 64x64x128, waves: 2x2, stream_k: true}
  - {only_on: gfx1250, a: fp8, d: [bf16, f16, f32], layout: [NT, TT], tile: 32x128x256, waves: 2x2, stream_k: true}
  - {only_on: gfx1250, a: fp8, d: [bf16, f16, f32], layout: [NT, TT], tile: 64x128x64, waves: 2x2}
  - {only_on: gfx1250, a: fp8, d: [bf16, f16, f32], tile: 128x128x128, waves: 2x2}
  - {only_on: gfx1250, a: fp8, d: [bf16, f16, f32], layout: [NN, NT, TT], tile: 128x128x128, waves: 2x2, stream_k: true}
  - {only_on: gfx1250, a: fp8, d: [bf16, f16, f32], layout: NN, tile: 256x192x128, waves: 4x2}
  - {only_on: gfx1250, a: fp8, d: [bf16, f16, f32], layout: [TN, NT], tile: 256x256x128, waves: 2x2, stream_k: true}
  - {only_on: gfx1250, a: fp8, d: [bf16, f16, f32], layout: TT, tile: 256x256x128, waves: 4x2}
  - {only_on: gfx942, a: fp8_fnuz, d: [bf16, f16, f32], tile: 16x16x512, waves: 1x1, stream_k: true, waves_k: 4}
  - {only_on: gfx942, a: fp8_fnuz, d: [bf16, f16, f32], tile: 16x16x256, waves: 1x1, waves_k: 4}
  - {only_on: gfx942, a: fp8_fnuz, d: [bf16, f16, f32], layout: TT, tile: 32x16x256, waves: 2x1, stream_k: true, waves_k: 2}
  - {only_on: gfx942, a: fp8_fnuz, d: [bf16, f16, f32], layout: [NN, NT], tile: 64x16x256, waves: 4x1, stream_k: true}
  - {only_on: gfx942, a: fp8_fnuz, d: [bf16, f16, f32], layout: NT, tile: 16x128x256, waves: 1x4, stream_k: true}
  - {only_on: gfx942, a: fp8_fnuz, d: [bf16, f16, f32], layout: TT, tile: 32x64x256, waves: 2x2, stream_k: true}
  - {only_on: gfx942, a: fp8_fnuz, d: [bf16, f16, f32], layout: [TN, NN], tile: 64x64x128, waves: 2x2, stream_k: true}
  - {only_on: gfx942, a: fp8_fnuz, d: [bf16, f16, f32], layout: NT, tile: 64x64x64, waves: 2x2, stream_k: true}
  - {only_on: gfx942, a: fp8_fnuz, d: [bf16, f16, f32], layout: NN, tile: 128x64x64, waves: 2x2}
  - {only_on: gfx942, a: fp8_fnuz, d: [bf16, f16, f32], layout: TT, tile: 64x128x64, waves: 2x2}
  - {only_on: gfx942, a: fp8_fnuz, d: [bf16, f16, f32], layout: [TN, NT], tile: 128x128x128, waves: 1x4}
  - {only_on: gfx942, a: fp8_fnuz, d: [bf16, f16, f32], layout: [NN, NT, TT], tile: 128x128x128, waves: 2x2, stream_k: true}
  - {only_on: gfx950, a: fp8, d: [bf16, f16, f32], tile: 16x16x256, waves: 1x1, waves_k: 4}
  - {only_on: gfx950, a: fp8, d: [bf16, f16, f32], tile: 16x16x1024, waves: 1x1, stream_k: true, waves_k: 4}
  - {only_on: gfx950, a: fp8, d: [bf16, f16, f32], layout: [NN, TT], tile: 32x16x256, waves: 2x1, stream_k: true, waves_k: 2}
  - {only_on: gfx950, a: fp8, d: [bf16, f16, f32], layout: NT, tile: 64x16x256, waves: 4x1, stream_k: true}
  - {only_on: gfx950, a: fp8, d: [bf16, f16, f32], layout: [NN, TT], tile: 32x64x256, waves: 2x2, stream_k: true}
  - {only_on: gfx950, a: fp8, d: [bf16, f16, f32], layout: NT, tile: 16x128x256, waves: 1x4, stream_k: true}
  - {only_on: gfx950, a: fp8, d: [bf16, f16, f32], tile: 64x64x256, waves: 2x2, stream_k: true}
  - {only_on: gfx950, a: fp8, d: [bf16, f16, f32], layout: [NN, TT], tile: 64x64x128, waves: 2x2}
  - {only_on: gfx950, a: fp8, d: [bf16, f16, f32], layout: NT, tile: 64x64x64, waves: 2x2}
  - {only_on: gfx950, a: fp8, d: [bf16, f16, f32], layout: [NN, NT, TT], tile: 128x64x256, waves: 2x2, stream_k: true}
  - {only_on: gfx950, a: fp8, d: [bf16, f16, f32], tile: 128x128x128, waves: 1x4}
  - {only_on: gfx950, a: fp8, d: [bf16, f16, f32], layout: [NN, NT, TT], tile: 256x128x128, waves: 2x4}

  - {only_on: gfx1250, a: fp8, d: bf16, scale: [scalar, vector], alpha_vector: true, tile: 16x16x256, waves: 1x1, waves_k: 4}
  - {only_on: gfx1250, a: fp8, d: bf16, scale: [scalar, vector], alpha_vector: true, tile: [32x32x512, 128x64x128], waves: 2x2, stream_k: true}
  - {only_on: gfx1250, a: fp8, d: bf16, scale: [scalar, vector], alpha_vector: true, tile: 64x64x64, waves: 2x2}
  - {only_on: gfx1250, a: fp8, d: bf16, scale: [scalar, vector], alpha_vector: true, tile: 256x192x128, waves: 4x2}
  - {only_on: gfx942, a: fp8_fnuz, d: bf16, scale: [scalar, vector], alpha_vector: true, tile: 16x16x512, waves: 1x1, stream_k: true, waves_k: 4}
  - {only_on: gfx942, a: fp8_fnuz, d: bf16, scale: [scalar, vector], alpha_vector: true, tile: 16x16x256, waves: 1x1, waves_k: 4}
  - {only_on: gfx942, a: fp8_fnuz, d: bf16, scale: [scalar, vector], alpha_vector: true, tile: 64x64x128, waves: 2x2, stream_k: true}
  - {only_on: gfx942, a: fp8_fnuz, d: bf16, scale: [scalar, vector], alpha_vector: true, tile: 128x128x128, waves: 1x4}
  - {only_on: gfx950, a: fp8, d: bf16, scale: [scalar, vector], alpha_vector: true, tile: 16x16x1024, waves: 1x1, stream_k: true, waves_k: 4}
  - {only_on: gfx950, a: fp8, d: bf16, scale: [scalar, vector], alpha_vector: true, tile: 16x32x256, waves: 1x2, waves_k: 2}
  - {only_on: gfx950, a: fp8, d: bf16, scale: [scalar, vector], alpha_vector: true, tile: 64x64x256, waves: 2x2, stream_k: true}
  - {only_on: gfx950, a: fp8, d: bf16, scale: [scalar, vector], alpha_vector: true, tile: 128x128x128, waves: 1x4}
