# Written by `subtile cover`, from the grid of this name.
# yaml-language-server: $schema=spec.schema.json
# Checksum: 42637502
targets: [gfx90a, gfx942, gfx950, gfx1250, gfx1100, gfx1101, gfx1102, gfx1103, gfx1150, gfx1151, gfx1152, gfx1153, gfx1200, gfx1201]
defaults: {layout: [TN, NN], bias: any, aux: bf16, activation: any}
solutions:
  - {only_on: &rdna3 [gfx1100, gfx1101, gfx1102, gfx1103, gfx1150, gfx1151, gfx1152, gfx1153], a: bf16, d: bf16, amax: true, scale_cd: true, tile: 64x32x128, waves: 2x2}
  - {only_on: *rdna3, a: bf16, d: bf16, amax: true, scale_cd: true, tile: 96x96x64, waves: 2x2, stream_k: true}
  - {only_on: &rdna4 [gfx1200, gfx1201], a: bf16, d: bf16, amax: true, scale_cd: true, tile: 64x64x256, waves: 2x2}
  - {only_on: *rdna4, a: bf16, d: bf16, amax: true, scale_cd: true, tile: 64x128x64, waves: 2x2, stream_k: true}
  - {only_on: gfx1250, a: bf16, d: bf16, amax: true, scale_cd: true, tile: 64x32x128, waves: 2x2}
  - {only_on: gfx1250, a: bf16, d: bf16, amax: true, scale_cd: true, tile: 64x48x256, waves: 4x1, stream_k: true}
  - {only_on: gfx1250, a: bf16, d: bf16, amax: true, scale_cd: true, tile: 128x128x64, waves: 2x2, stream_k: true}
  - {only_on: gfx90a, a: bf16, d: bf16, amax: true, scale_cd: true, tile: 64x32x128, waves: 2x2, stream_k: true}
  - {only_on: gfx90a, a: bf16, d: bf16, amax: true, scale_cd: true, tile: 128x64x64, waves: 2x2}
  - {only_on: gfx942, a: bf16, d: bf16, layout: TN, amax: true, scale_cd: true, tile: 32x16x256, waves: 2x1, waves_k: 2}
  - {only_on: gfx942, a: bf16, d: bf16, amax: true, scale_cd: true, tile: 64x48x256, waves: 4x1, stream_k: true}
  - {only_on: gfx942, a: bf16, d: bf16, layout: NN, amax: true, scale_cd: true, tile: 128x96x64, waves: 2x2}
  - {only_on: gfx942, a: bf16, d: bf16, layout: TN, amax: true, scale_cd: true, tile: 128x128x64, waves: 2x2, stream_k: true}
  - {only_on: gfx950, a: bf16, d: bf16, amax: true, scale_cd: true, tile: 64x32x128, waves: 2x2}
  - {only_on: gfx950, a: bf16, d: bf16, amax: true, scale_cd: true, tile: 64x48x256, waves: 4x1, stream_k: true}
  - {only_on: gfx950, a: bf16, d: bf16, amax: true, scale_cd: true, tile: 256x128x64, waves: 2x2, stream_k: true}

  - {only_on: *rdna3, a: f16, d: f16, aux: f16, amax: true, scale_cd: true, tile: 64x32x128, waves: 2x2}
  - {only_on: *rdna3, a: f16, d: f16, aux: f16, amax: true, scale_cd: true, tile: 96x96x64, waves: 2x2, stream_k: true}
  - {only_on: *rdna4, a: f16, d: f16, aux: f16, amax: true, scale_cd: true, tile: 64x64x256, waves: 2x2}
  - {only_on: *rdna4, a: f16, d: f16, aux: f16, amax: true, scale_cd: true, tile: 64x128x64, waves: 2x2, stream_k: true}
  - {only_on: gfx1250, a: f16, d: f16, aux: f16, amax: true, scale_cd: true, tile: 64x32x128, waves: 2x2}
  - {only_on: gfx1250, a: f16, d: f16, aux: f16, amax: true, scale_cd: true, tile: 64x48x256, waves: 4x1, stream_k: true}
  - {only_on: gfx1250, a: f16, d: f16, aux: f16, amax: true, scale_cd: true, tile: 128x128x64, waves: 2x2, stream_k: true}
  - {only_on: gfx90a, a: f16, d: f16, aux: f16, amax: true, scale_cd: true, tile: 64x32x128, waves: 2x2, stream_k: true}
  - {only_on: gfx90a, a: f16, d: f16, aux: f16, amax: true, scale_cd: true, tile: 128x64x64, waves: 2x2}
  - {only_on: gfx942, a: f16, d: f16, layout: TN, aux: f16, amax: true, scale_cd: true, tile: 32x16x256, waves: 2x1, waves_k: 2}
  - {only_on: gfx942, a: f16, d: f16, aux: f16, amax: true, scale_cd: true, tile: 64x48x256, waves: 4x1, stream_k: true}
  - {only_on: gfx942, a: f16, d: f16, layout: NN, aux: f16, amax: true, scale_cd: true, tile: 128x96x64, waves: 2x2}
  - {only_on: gfx942, a: f16, d: f16, layout: TN, aux: f16, amax: true, scale_cd: true, tile: 128x128x64, waves: 2x2, stream_k: true}
  - {only_on: gfx950, a: f16, d: f16, aux: f16, amax: true, scale_cd: true, tile: 64x32x128, waves: 2x2}
  - {only_on: gfx950, a: f16, d: f16, aux: f16, amax: true, scale_cd: true, tile: 64x48x256, waves: 4x1, stream_k: true}
  - {only_on: gfx950, a: f16, d: f16, aux: f16, amax: true, scale_cd: true, tile: 256x128x64, waves: 2x2, stream_k: true}

  - {only_on: *rdna4, a: fp8, d: [bf16, fp8], layout: TN, scale: scalar, amax: true, scale_cd: true, tile: 64x64x256, waves: 2x2}
  - {only_on: *rdna4, a: fp8, d: [bf16, fp8], layout: TN, scale: scalar, amax: true, scale_cd: true, tile: 96x96x256, waves: 2x2, stream_k: true}
  - {only_on: gfx1250, a: fp8, d: [bf16, fp8], layout: TN, scale: scalar, amax: true, scale_cd: true, tile: 64x48x1024, waves: 4x1, stream_k: true}
  - {only_on: gfx1250, a: fp8, d: [bf16, fp8], layout: TN, scale: scalar, amax: true, scale_cd: true, tile: 128x128x128, waves: 2x2}
  - {only_on: gfx1250, a: fp8, d: [bf16, fp8], layout: TN, scale: scalar, amax: true, scale_cd: true, tile: 256x256x128, waves: 2x2, stream_k: true}
  - {only_on: gfx950, a: fp8, d: [bf16, fp8], layout: TN, scale: scalar, amax: true, scale_cd: true, tile: [32x32x1024, 256x128x128], waves: 2x2, stream_k: true}
  - {only_on: gfx950, a: fp8, d: [bf16, fp8], layout: TN, scale: scalar, amax: true, scale_cd: true, tile: 64x64x128, waves: 2x2}

  - {only_on: gfx942, a: fp8_fnuz, d: [bf16, fp8_fnuz], layout: TN, scale: scalar, amax: true, scale_cd: true, tile: 32x32x1024, waves: 2x2, stream_k: true}
  - {only_on: gfx942, a: fp8_fnuz, d: [bf16, fp8_fnuz], layout: TN, scale: scalar, amax: true, scale_cd: true, tile: 128x96x128, waves: 2x2}

  - {only_on: *rdna3, a: bf16, d: bf16, layout: NN, bias: none, gradient: true, tile: 64x32x128, waves: 2x2}
  - {only_on: *rdna3, a: bf16, d: bf16, layout: TN, bias: none, gradient: true, tile: 64x64x128, waves: 2x2, stream_k: true}
  - {only_on: *rdna3, a: bf16, d: bf16, layout: NN, bias: none, gradient: true, tile: 96x96x64, waves: 2x2, stream_k: true}
  - {only_on: *rdna3, a: bf16, d: bf16, layout: TN, bias: none, gradient: true, tile: 128x96x64, waves: 2x2}
  - {only_on: *rdna4, a: bf16, d: bf16, bias: none, gradient: true, tile: 64x64x128, waves: 2x2}
  - {only_on: *rdna4, a: bf16, d: bf16, bias: none, gradient: true, tile: 96x96x128, waves: 2x2, stream_k: true}
  - {only_on: gfx1250, a: bf16, d: bf16, bias: none, gradient: true, tile: [32x32x128, 128x96x64], waves: 2x2}
  - {only_on: gfx1250, a: bf16, d: bf16, bias: none, gradient: true, tile: 64x48x256, waves: 4x1, stream_k: true}
  - {only_on: gfx90a, a: bf16, d: bf16, bias: none, gradient: true, tile: 64x32x128, waves: 2x2, stream_k: true}
  - {only_on: gfx90a, a: bf16, d: bf16, bias: none, gradient: true, tile: 128x64x64, waves: 2x2}
  - {only_on: gfx942, a: bf16, d: bf16, layout: TN, bias: none, gradient: true, tile: 32x16x256, waves: 2x1, waves_k: 2}
  - {only_on: gfx942, a: bf16, d: bf16, bias: none, gradient: true, tile: 64x48x256, waves: 4x1, stream_k: true}
  - {only_on: gfx942, a: bf16, d: bf16, bias: none, gradient: true, tile: 128x96x64, waves: 2x2}
  - {only_on: gfx950, a: bf16, d: bf16, bias: none, gradient: true, tile: [64x32x128, 256x128x64], waves: 2x2, stream_k: true}
  - {only_on: gfx950, a: bf16, d: bf16, bias: none, gradient: true, tile: 64x64x128, waves: 2x2}

  - {only_on: *rdna3, a: f16, d: f16, layout: NN, bias: none, aux: f16, gradient: true, tile: 64x32x128, waves: 2x2}
  - {only_on: *rdna3, a: f16, d: f16, layout: TN, bias: none, aux: f16, gradient: true, tile: 64x64x128, waves: 2x2, stream_k: true}
  - {only_on: *rdna3, a: f16, d: f16, layout: NN, bias: none, aux: f16, gradient: true, tile: 96x96x64, waves: 2x2, stream_k: true}
  - {only_on: *rdna3, a: f16, d: f16, layout: TN, bias: none, aux: f16, gradient: true, tile: 128x96x64, waves: 2x2}
  - {only_on: *rdna4, a: f16, d: f16, bias: none, aux: f16, gradient: true, tile: 64x64x128, waves: 2x2}
  - {only_on: *rdna4, a: f16, d: f16, bias: none, aux: f16, gradient: true, tile: 96x96x128, waves: 2x2, stream_k: true}
  - {only_on: gfx1250, a: f16, d: f16, bias: none, aux: f16, gradient: true, tile: [32x32x128, 128x96x64], waves: 2x2}
  - {only_on: gfx1250, a: f16, d: f16, bias: none, aux: f16, gradient: true, tile: 64x48x256, waves: 4x1, stream_k: true}
  - {only_on: gfx90a, a: f16, d: f16, bias: none, aux: f16, gradient: true, tile: 64x32x128, waves: 2x2, stream_k: true}
  - {only_on: gfx90a, a: f16, d: f16, bias: none, aux: f16, gradient: true, tile: 128x64x64, waves: 2x2}
  - {only_on: gfx942, a: f16, d: f16, layout: TN, bias: none, aux: f16, gradient: true, tile: 32x16x256, waves: 2x1, waves_k: 2}
  - {only_on: gfx942, a: f16, d: f16, bias: none, aux: f16, gradient: true, tile: 64x48x256, waves: 4x1, stream_k: true}
  - {only_on: gfx942, a: f16, d: f16, bias: none, aux: f16, gradient: true, tile: 128x96x64, waves: 2x2}
  - {only_on: gfx950, a: f16, d: f16, bias: none, aux: f16, gradient: true, tile: [64x32x128, 256x128x64], waves: 2x2, stream_k: true}
  - {only_on: gfx950, a: f16, d: f16, bias: none, aux: f16, gradient: true, tile: 64x64x128, waves: 2x2}

  - {only_on: *rdna3, a: bf16, d: bf16, layout: NN, gradient: true, bias_gradient: d, tile: 64x64x128, waves: 2x2}
  - {only_on: *rdna3, a: bf16, d: bf16, layout: NN, gradient: true, bias_gradient: d, tile: 96x96x64, waves: 2x2, stream_k: true}
  - {only_on: *rdna4, a: bf16, d: bf16, layout: NN, gradient: true, bias_gradient: d, tile: 64x64x128, waves: 2x2}
  - {only_on: *rdna4, a: bf16, d: bf16, layout: NN, gradient: true, bias_gradient: d, tile: 96x96x128, waves: 2x2, stream_k: true}
  - {only_on: gfx1250, a: bf16, d: bf16, layout: NN, gradient: true, bias_gradient: d, tile: 64x64x128, waves: 2x2, stream_k: true}
  - {only_on: gfx1250, a: bf16, d: bf16, layout: NN, gradient: true, bias_gradient: d, tile: 128x128x64, waves: 2x2}
  - {only_on: gfx90a, a: bf16, d: bf16, layout: NN, gradient: true, bias_gradient: d, tile: 64x32x128, waves: 2x2, stream_k: true}
  - {only_on: gfx90a, a: bf16, d: bf16, layout: NN, gradient: true, bias_gradient: d, tile: 128x64x64, waves: 2x2}
  - {only_on: gfx942, a: bf16, d: bf16, layout: NN, gradient: true, bias_gradient: d, tile: 64x64x128, waves: 2x2, stream_k: true}
  - {only_on: gfx942, a: bf16, d: bf16, layout: NN, gradient: true, bias_gradient: d, tile: 128x96x64, waves: 2x2}
  - {only_on: gfx950, a: bf16, d: bf16, layout: NN, gradient: true, bias_gradient: d, tile: 64x32x128, waves: 2x2}
  - {only_on: gfx950, a: bf16, d: bf16, layout: NN, gradient: true, bias_gradient: d, tile: [64x64x128, 256x128x64], waves: 2x2, stream_k: true}

  - {only_on: *rdna3, a: f16, d: f16, layout: NN, aux: f16, gradient: true, bias_gradient: d, tile: 64x64x128, waves: 2x2}
  - {only_on: *rdna3, a: f16, d: f16, layout: NN, aux: f16, gradient: true, bias_gradient: d, tile: 96x96x64, waves: 2x2, stream_k: true}
  - {only_on: *rdna4, a: f16, d: f16, layout: NN, aux: f16, gradient: true, bias_gradient: d, tile: 64x64x128, waves: 2x2}
  - {only_on: *rdna4, a: f16, d: f16, layout: NN, aux: f16, gradient: true, bias_gradient: d, tile: 96x96x128, waves: 2x2, stream_k: true}
  - {only_on: gfx1250, a: f16, d: f16, layout: NN, aux: f16, gradient: true, bias_gradient: d, tile: 64x64x128, waves: 2x2, stream_k: true}
  - {only_on: gfx1250, a: f16, d: f16, layout: NN, aux: f16, gradient: true, bias_gradient: d, tile: 128x128x64, waves: 2x2}
  - {only_on: gfx90a, a: f16, d: f16, layout: NN, aux: f16, gradient: true, bias_gradient: d, tile: 64x32x128, waves: 2x2, stream_k: true}
  - {only_on: gfx90a, a: f16, d: f16, layout: NN, aux: f16, gradient: true, bias_gradient: d, tile: 128x64x64, waves: 2x2}
  - {only_on: gfx942, a: f16, d: f16, layout: NN, aux: f16, gradient: true, bias_gradient: d, tile: 64x64x128, waves: 2x2, stream_k: true}
  - {only_on: gfx942, a: f16, d: f16, layout: NN, aux: f16, gradient: true, bias_gradient: d, tile: 128x96x64, waves: 2x2}
  - {only_on: gfx950, a: f16, d: f16, layout: NN, aux: f16, gradient: true, bias_gradient: d, tile: 64x32x128, waves: 2x2}
  - {only_on: gfx950, a: f16, d: f16, layout: NN, aux: f16, gradient: true, bias_gradient: d, tile: [64x64x128, 256x128x64], waves: 2x2, stream_k: true}

  - {only_on: *rdna3, a: bf16, d: bf16, layout: NT, aux: none, activation: none, bias_gradient: [a, b], tile: 64x64x128, waves: 2x2}
  - {only_on: *rdna3, a: bf16, d: bf16, layout: NT, aux: none, activation: none, bias_gradient: [a, b], tile: 96x96x64, waves: 2x2, stream_k: true}
  - {only_on: *rdna4, a: bf16, d: bf16, layout: NT, aux: none, activation: none, bias_gradient: [a, b], tile: 64x64x128, waves: 2x2}
  - {only_on: *rdna4, a: bf16, d: bf16, layout: NT, aux: none, activation: none, bias_gradient: [a, b], tile: 96x96x128, waves: 2x2, stream_k: true}
  - {only_on: gfx1250, a: bf16, d: bf16, layout: NT, aux: none, activation: none, bias_gradient: [a, b], tile: 64x64x128, waves: 2x2, stream_k: true}
  - {only_on: gfx1250, a: bf16, d: bf16, layout: NT, aux: none, activation: none, bias_gradient: [a, b], tile: 128x128x64, waves: 2x2}
  - {only_on: gfx90a, a: bf16, d: bf16, layout: NT, aux: none, activation: none, bias_gradient: [a, b], tile: 64x64x128, waves: 2x2, stream_k: true}
  - {only_on: gfx90a, a: bf16, d: bf16, layout: NT, aux: none, activation: none, bias_gradient: [a, b], tile: 128x64x64, waves: 2x2}
  - {only_on: gfx942, a: bf16, d: bf16, layout: NT, aux: none, activation: none, bias_gradient: [a, b], tile: 64x64x128, waves: 2x2, stream_k: true}
  - {only_on: gfx942, a: bf16, d: bf16, layout: NT, aux: none, activation: none, bias_gradient: [a, b], tile: 128x96x64, waves: 2x2}
  - {only_on: gfx950, a: bf16, d: bf16, layout: NT, aux: none, activation: none, bias_gradient: [a, b], tile: [64x64x128, 256x128x64], waves: 2x2, stream_k: true}
  - {only_on: gfx950, a: bf16, d: bf16, layout: NT, aux: none, activation: none, bias_gradient: [a, b], tile: 128x128x64, waves: 2x2}

  - {only_on: *rdna3, a: f16, d: f16, layout: NT, aux: none, activation: none, bias_gradient: [a, b], tile: 64x64x128, waves: 2x2}
  - {only_on: *rdna3, a: f16, d: f16, layout: NT, aux: none, activation: none, bias_gradient: [a, b], tile: 96x96x64, waves: 2x2, stream_k: true}
  - {only_on: *rdna4, a: f16, d: f16, layout: NT, aux: none, activation: none, bias_gradient: [a, b], tile: 64x64x128, waves: 2x2}
  - {only_on: *rdna4, a: f16, d: f16, layout: NT, aux: none, activation: none, bias_gradient: [a, b], tile: 96x96x128, waves: 2x2, stream_k: true}
  - {only_on: gfx1250, a: f16, d: f16, layout: NT, aux: none, activation: none, bias_gradient: [a, b], tile: 64x64x128, waves: 2x2, stream_k: true}
  - {only_on: gfx1250, a: f16, d: f16, layout: NT, aux: none, activation: none, bias_gradient: [a, b], tile: 128x128x64, waves: 2x2}
  - {only_on: gfx90a, a: f16, d: f16, layout: NT, aux: none, activation: none, bias_gradient: [a, b], tile: 64x64x128, waves: 2x2, stream_k: true}
  - {only_on: gfx90a, a: f16, d: f16, layout: NT, aux: none, activation: none, bias_gradient: [a, b], tile: 128x96x64, waves: 2x2}
  - {only_on: gfx942, a: f16, d: f16, layout: NT, aux: none, activation: none, bias_gradient: [a, b], tile: 64x64x128, waves: 2x2, stream_k: true}
  - {only_on: gfx942, a: f16, d: f16, layout: NT, aux: none, activation: none, bias_gradient: [a, b], tile: 128x96x64, waves: 2x2}
  - {only_on: gfx950, a: f16, d: f16, layout: NT, aux: none, activation: none, bias_gradient: [a, b], tile: [64x64x128, 256x128x64], waves: 2x2, stream_k: true}
  - {only_on: gfx950, a: f16, d: f16, layout: NT, aux: none, activation: none, bias_gradient: [a, b], tile: 128x128x64, waves: 2x2}
