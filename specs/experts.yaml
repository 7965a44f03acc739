# Written by `subtile cover`, from the grid of this name.
# yaml-language-server: $schema=spec.schema.json
# Checksum: d244fdae
targets: [gfx90a, gfx942, gfx950, gfx1250, gfx1100, gfx1101, gfx1102, gfx1103, gfx1150, gfx1151, gfx1152, gfx1153, gfx1200, gfx1201]
defaults: {layout: TN, grouped: experts, bias: any, activation: any, gate: [false, true], residual: true, column_scale: true}
solutions:
  - {only_on: &rdna3 [gfx1100, gfx1101, gfx1102, gfx1103, gfx1150, gfx1151, gfx1152, gfx1153], a: bf16, d: bf16, gate: false, tile: 48x16x256, waves: 1x1, waves_k: 4}
  - {only_on: *rdna3, a: bf16, d: bf16, gate: true, tile: 64x32x128, waves: 2x2}
  - {only_on: *rdna3, a: bf16, d: bf16, gate: false, tile: 128x64x64, waves: 2x2}
  - {only_on: &rdna4 [gfx1200, gfx1201], a: bf16, d: bf16, gate: true, tile: 64x48x128, waves: 4x1}
  - {only_on: *rdna4, a: bf16, d: bf16, gate: false, tile: 128x64x128, waves: 2x2}
  - {only_on: gfx1250, a: bf16, d: bf16, tile: 48x16x256, waves: 1x1, waves_k: 4}
  - {only_on: gfx1250, a: bf16, d: bf16, tile: 128x64x64, waves: 2x2}
  - {only_on: gfx90a, a: bf16, d: bf16, tile: 32x16x256, waves: 2x1, waves_k: 2}
  - {only_on: gfx90a, a: bf16, d: bf16, tile: 128x64x64, waves: 2x2}
  - {only_on: gfx942, a: bf16, d: bf16, tile: 32x16x256, waves: 2x1, waves_k: 2}
  - {only_on: gfx942, a: bf16, d: bf16, tile: 128x64x64, waves: 2x2}
  - {only_on: gfx950, a: bf16, d: bf16, tile: 32x16x256, waves: 2x1, waves_k: 2}
  - {only_on: gfx950, a: bf16, d: bf16, tile: [128x64x64, 384x128x64], waves: 2x2}

  - {only_on: *rdna3, a: f16, d: f16, tile: 64x32x128, waves: 2x2}
  - {only_on: *rdna4, a: f16, d: f16, gate: true, tile: 64x48x128, waves: 4x1}
  - {only_on: *rdna4, a: f16, d: f16, gate: false, tile: 128x64x128, waves: 2x2}
  - {only_on: gfx1250, a: f16, d: f16, tile: 32x16x256, waves: 2x1, waves_k: 2}
  - {only_on: gfx1250, a: f16, d: f16, tile: 128x64x64, waves: 2x2}
  - {only_on: gfx90a, a: f16, d: f16, tile: 32x16x256, waves: 2x1, waves_k: 2}
  - {only_on: gfx90a, a: f16, d: f16, tile: 128x64x64, waves: 2x2}
  - {only_on: gfx942, a: f16, d: f16, tile: 32x16x256, waves: 2x1, waves_k: 2}
  - {only_on: gfx942, a: f16, d: f16, tile: 128x64x64, waves: 2x2}
  - {only_on: gfx950, a: f16, d: f16, tile: 32x16x256, waves: 2x1, waves_k: 2}
  - {only_on: gfx950, a: f16, d: f16, tile: [128x64x64, 384x128x64], waves: 2x2}

  - {only_on: *rdna3, a: f32, d: f32, tile: 48x16x128, waves: 1x1, waves_k: 4}
  - {only_on: *rdna4, a: f32, d: f32, gate: false, tile: 48x32x128, waves: 1x1, waves_k: 4}
  - {only_on: *rdna4, a: f32, d: f32, gate: true, tile: 64x32x64, waves: 2x2}
  - {only_on: gfx1250, a: f32, d: f32, tile: 32x16x128, waves: 2x1, waves_k: 2}
  - {only_on: gfx90a, a: f32, d: f32, tile: 48x16x128, waves: 1x1, waves_k: 4}
  - {only_on: gfx942, a: f32, d: f32, tile: 32x16x128, waves: 2x1, waves_k: 2}
  - {only_on: gfx950, a: f32, d: f32, tile: 32x16x128, waves: 2x1, waves_k: 2}

  - {only_on: *rdna3, a: i8, d: bf16, scale: any, tile: 64x16x256, waves: 4x1}
  - {only_on: *rdna4, a: [i8, fp8], d: bf16, scale: any, tile: 64x64x256, waves: 2x2}
  - {only_on: gfx1250, a: [i8, fp8], d: bf16, scale: any, tile: 64x16x256, waves: 4x1}
  - {only_on: gfx1250, a: [i8, fp8], d: bf16, scale: any, tile: 256x128x128, waves: 4x2}
  - {only_on: gfx90a, a: i8, d: bf16, scale: any, tile: 48x16x256, waves: 1x1, waves_k: 4}
  - {only_on: gfx942, a: [i8, fp8_fnuz], d: bf16, scale: any, tile: 32x16x512, waves: 2x1, waves_k: 2}
  - {only_on: gfx942, a: [i8, fp8_fnuz], d: bf16, scale: any, tile: 128x64x128, waves: 2x2}
  - {only_on: gfx950, a: [i8, fp8], d: bf16, scale: any, tile: 64x16x256, waves: 4x1}
  - {only_on: gfx950, a: [i8, fp8], d: bf16, scale: any, tile: 256x128x128, waves: 4x2}

  - {only_on: *rdna4, a: fp8, d: bf16, scale: block, gate: true, tile: 64x48x256, waves: 4x1}
  - {only_on: *rdna4, a: fp8, d: bf16, scale: block, gate: false, tile: 64x64x256, waves: 2x2}
  - {only_on: gfx1250, a: fp8, d: bf16, scale: block, tile: 32x16x256, waves: 2x1, waves_k: 2}
  - {only_on: gfx1250, a: fp8, d: bf16, scale: block, gate: true, tile: 128x64x128, waves: 2x2}
  - {only_on: gfx1250, a: fp8, d: bf16, scale: block, tile: 256x128x128, waves: 2x2}
  - {only_on: gfx942, a: fp8_fnuz, d: bf16, scale: block, tile: 32x16x512, waves: 2x1, waves_k: 2}
  - {only_on: gfx942, a: fp8_fnuz, d: bf16, scale: block, gate: true, tile: 64x48x256, waves: 4x1}
  - {only_on: gfx942, a: fp8_fnuz, d: bf16, scale: block, tile: 128x64x128, waves: 2x2}
  - {only_on: gfx950, a: fp8, d: bf16, scale: block, tile: 32x16x256, waves: 2x1, waves_k: 2}
  - {only_on: gfx950, a: fp8, d: bf16, scale: block, tile: 128x128x128, waves: 2x2}

  - {only_on: *rdna3, a: [u4, mxfp4], b: bf16, d: bf16, tile: 64x4x256, waves: 1x1, waves_k: 4}
  - {only_on: *rdna3, a: [u4, mxfp4], b: bf16, d: bf16, tile: 64x48x128, waves: 4x1}
  - {only_on: *rdna4, a: [u4, mxfp4], b: bf16, d: bf16, tile: 64x48x256, waves: 4x1}
  - {only_on: gfx1250, a: u4, b: bf16, d: bf16, tile: 64x16x256, waves: 4x1}
  - {only_on: gfx1250, a: mxfp4, b: bf16, d: bf16, gate: true, tile: 64x16x256, waves: 4x1}
  - {only_on: gfx1250, a: mxfp4, b: bf16, d: bf16, gate: false, tile: 64x32x256, waves: 1x1, waves_k: 4}
  - {only_on: gfx1250, a: u4, b: bf16, d: bf16, tile: 256x64x128, waves: 4x1, read_a: direct}
  - {only_on: gfx1250, a: mxfp4, b: bf16, d: bf16, gate: true, tile: 256x64x128, waves: 4x1, read_a: direct}
  - {only_on: gfx90a, a: u4, b: bf16, d: bf16, gate: false, tile: 32x16x128, waves: 2x1, waves_k: 2}
  - {only_on: gfx90a, a: mxfp4, b: bf16, d: bf16, gate: true, tile: 32x16x128, waves: 2x1, waves_k: 2}
  - {only_on: gfx90a, a: u4, b: bf16, d: bf16, gate: true, tile: 32x32x256, waves: 1x1, waves_k: 4}
  - {only_on: gfx90a, a: mxfp4, b: bf16, d: bf16, gate: false, tile: 32x32x256, waves: 1x1, waves_k: 4}
  - {only_on: gfx90a, a: u4, b: bf16, d: bf16, gate: false, tile: 64x48x256, waves: 4x1}
  - {only_on: gfx90a, a: mxfp4, b: bf16, d: bf16, gate: true, tile: 64x48x256, waves: 4x1}
  - {only_on: gfx942, a: [u4, mxfp4], b: bf16, d: bf16, tile: 32x16x512, waves: 2x1, waves_k: 2}
  - {only_on: gfx942, a: mxfp4, b: bf16, d: bf16, gate: true, tile: 64x48x256, waves: 4x1}
  - {only_on: gfx942, a: u4, b: bf16, d: bf16, tile: 128x64x128, waves: 4x1, read_a: direct}
  - {only_on: gfx942, a: mxfp4, b: bf16, d: bf16, gate: false, tile: 128x64x128, waves: 4x1, read_a: direct}
  - {only_on: gfx950, a: [u4, mxfp4], b: bf16, d: bf16, tile: 32x16x256, waves: 2x1, waves_k: 2}
  - {only_on: gfx950, a: [u4, mxfp4], b: bf16, d: bf16, tile: 256x64x128, waves: 8x1, read_a: direct}

  - {only_on: *rdna3, a: [u4, mxfp4], b: f16, d: f16, tile: 64x4x256, waves: 1x1, waves_k: 4}
  - {only_on: *rdna3, a: mxfp4, b: f16, d: f16, gate: true, tile: 64x16x128, waves: 4x1}
  - {only_on: *rdna3, a: u4, b: f16, d: f16, tile: 128x16x256, waves: 4x1}
  - {only_on: *rdna3, a: mxfp4, b: f16, d: f16, gate: false, tile: 128x16x256, waves: 4x1}
  - {only_on: *rdna3, a: [u4, mxfp4], b: f16, d: f16, tile: 128x64x128, waves: 4x1, read_a: direct}
  - {only_on: *rdna4, a: [u4, mxfp4], b: f16, d: f16, tile: 64x48x256, waves: 4x1}
  - {only_on: gfx1250, a: u4, b: f16, d: f16, gate: true, tile: 32x16x512, waves: 2x1, waves_k: 2}
  - {only_on: gfx1250, a: mxfp4, b: f16, d: f16, gate: false, tile: 32x16x512, waves: 2x1, waves_k: 2}
  - {only_on: gfx1250, a: mxfp4, b: f16, d: f16, gate: true, tile: 64x16x256, waves: 4x1}
  - {only_on: gfx1250, a: u4, b: f16, d: f16, tile: 128x16x256, waves: 4x1}
  - {only_on: gfx1250, a: mxfp4, b: f16, d: f16, gate: false, tile: 128x16x256, waves: 4x1}
  - {only_on: gfx1250, a: mxfp4, b: f16, d: f16, gate: true, tile: 256x64x128, waves: 4x1, read_a: direct}
  - {only_on: gfx90a, a: [u4, mxfp4], b: f16, d: f16, tile: 32x16x512, waves: 2x1, waves_k: 2}
  - {only_on: gfx90a, a: mxfp4, b: f16, d: f16, gate: true, tile: 64x16x128, waves: 4x1}
  - {only_on: gfx90a, a: u4, b: f16, d: f16, tile: 128x16x256, waves: 4x1}
  - {only_on: gfx90a, a: mxfp4, b: f16, d: f16, gate: false, tile: 128x16x256, waves: 4x1}
  - {only_on: gfx942, a: [u4, mxfp4], b: f16, d: f16, tile: 32x16x512, waves: 2x1, waves_k: 2}
  - {only_on: gfx942, a: [u4, mxfp4], b: f16, d: f16, tile: 128x64x128, waves: 4x1, read_a: direct}
  - {only_on: gfx950, a: [u4, mxfp4], b: f16, d: f16, tile: 32x16x256, waves: 2x1, waves_k: 2}
  - {only_on: gfx950, a: [u4, mxfp4], b: f16, d: f16, tile: 256x64x128, waves: 8x1, read_a: direct}

  - {only_on: *rdna3, a: [i8, fp8], b: bf16, d: bf16, scale: any, tile: 64x8x256, waves: 1x1, waves_k: 4}
  - {only_on: *rdna3, a: [i8, fp8], b: bf16, d: bf16, scale: any, tile: 128x64x64, waves: 4x1, read_a: direct}
  - {only_on: *rdna4, a: [i8, fp8], b: bf16, d: bf16, scale: any, tile: 64x48x128, waves: 4x1}
  - {only_on: gfx1250, a: [i8, fp8], b: bf16, d: bf16, scale: any, tile: 64x16x256, waves: 4x1}
  - {only_on: gfx1250, a: [i8, fp8], b: bf16, d: bf16, scale: any, tile: 256x64x128, waves: 4x1, read_a: direct}
  - {only_on: gfx90a, a: [i8, fp8], b: bf16, d: bf16, scale: any, tile: 32x16x256, waves: 2x1, waves_k: 2}
  - {only_on: gfx90a, a: [i8, fp8], b: bf16, d: bf16, scale: any, tile: 128x64x64, waves: 4x1, read_a: direct}
  - {only_on: gfx942, a: [i8, fp8, fp8_fnuz], b: bf16, d: bf16, scale: any, tile: 32x16x512, waves: 2x1, waves_k: 2}
  - {only_on: gfx942, a: [i8, fp8, fp8_fnuz], b: bf16, d: bf16, scale: any, tile: 128x64x128, waves: 4x1, read_a: direct}
  - {only_on: gfx950, a: [i8, fp8], b: bf16, d: bf16, scale: any, tile: 32x16x256, waves: 2x1, waves_k: 2}
  - {only_on: gfx950, a: [i8, fp8], b: bf16, d: bf16, scale: any, gate: true, tile: 64x16x128, waves: 4x1}
  - {only_on: gfx950, a: [i8, fp8], b: bf16, d: bf16, scale: any, tile: 256x64x128, waves: 8x1, read_a: direct}

  - {only_on: *rdna3, a: [i8, fp8], b: f16, d: f16, scale: any, tile: 64x4x256, waves: 1x1, waves_k: 4}
  - {only_on: *rdna3, a: [i8, fp8], b: f16, d: f16, scale: any, tile: 64x48x128, waves: 4x1}
  - {only_on: *rdna4, a: [i8, fp8], b: f16, d: f16, scale: any, tile: 64x48x128, waves: 4x1}
  - {only_on: gfx1250, a: [i8, fp8], b: f16, d: f16, scale: any, tile: 32x16x512, waves: 2x1, waves_k: 2}
  - {only_on: gfx1250, a: [i8, fp8], b: f16, d: f16, scale: any, tile: 128x32x128, waves: 2x2}
  - {only_on: gfx90a, a: [i8, fp8], b: f16, d: f16, scale: any, tile: 48x16x256, waves: 1x1, waves_k: 4}
  - {only_on: gfx90a, a: [i8, fp8], b: f16, d: f16, scale: any, tile: 128x64x64, waves: 4x1, read_a: direct}
  - {only_on: gfx942, a: [i8, fp8, fp8_fnuz], b: f16, d: f16, scale: any, tile: 32x16x512, waves: 2x1, waves_k: 2}
  - {only_on: gfx942, a: [i8, fp8, fp8_fnuz], b: f16, d: f16, scale: any, tile: 128x64x128, waves: 4x1, read_a: direct}
  - {only_on: gfx950, a: [i8, fp8], b: f16, d: f16, scale: any, tile: 64x16x256, waves: 4x1}
  - {only_on: gfx950, a: [i8, fp8], b: f16, d: f16, scale: any, tile: 256x64x128, waves: 4x1, read_a: direct}

  - {only_on: gfx1250, a: mxfp4, d: bf16, plain_scales: true, tile: 64x16x256, waves: 4x1}
  - {only_on: gfx1250, a: mxfp4, b: [mxfp6, mxbf6, mxfp8, mxbf8], d: bf16, plain_scales: true, tile: 64x16x256, waves: 4x1}
  - {only_on: gfx1250, a: mxfp4, d: bf16, plain_scales: true, gate: true, tile: 160x160x256, waves: 2x2}
  - {only_on: gfx1250, a: mxfp4, b: [mxfp6, mxbf6, mxfp8, mxbf8], d: bf16, plain_scales: true, gate: true, tile: 160x160x256, waves: 2x2}
  - {only_on: gfx1250, a: mxfp4, d: bf16, plain_scales: true, gate: false, tile: 256x128x256, waves: 2x2}
  - {only_on: gfx1250, a: mxfp4, b: [mxfp6, mxbf6, mxfp8, mxbf8], d: bf16, plain_scales: true, gate: false, tile: 256x128x256, waves: 2x2}
  - {only_on: gfx950, a: mxfp4, d: bf16, plain_scales: true, tile: 32x16x512, waves: 2x1, waves_k: 2}
  - {only_on: gfx950, a: mxfp4, b: [mxfp6, mxbf6], d: bf16, plain_scales: true, tile: 32x16x512, waves: 2x1, waves_k: 2}
  - {only_on: gfx950, a: mxfp4, b: [mxfp8, mxbf8], d: bf16, plain_scales: true, tile: 64x16x512, waves: 4x1}
  - {only_on: gfx950, a: mxfp4, b: [mxfp6, mxbf6], d: bf16, plain_scales: true, gate: true, tile: 64x48x1024, waves: 4x1}
  - {only_on: gfx950, a: mxfp4, b: [mxfp6, mxbf6], d: bf16, plain_scales: true, gate: false, tile: 128x32x256, waves: 2x2}
  - {only_on: gfx950, a: mxfp4, d: bf16, plain_scales: true, gate: true, tile: 160x160x256, waves: 2x2}
  - {only_on: gfx950, a: mxfp4, d: bf16, plain_scales: true, gate: false, tile: 256x128x256, waves: 4x2}
  - {only_on: gfx950, a: mxfp4, b: [mxfp6, mxbf6, mxfp8, mxbf8], d: bf16, plain_scales: true, tile: 256x128x256, waves: 4x2}
