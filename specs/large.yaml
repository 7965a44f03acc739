# Written by `subtile cover`, from the grid of this name.
# yaml-language-server: $schema=spec.schema.json
# Checksum: 84a9cdaf
targets: [gfx90a, gfx942, gfx950, gfx1250, gfx1100, gfx1101, gfx1102, gfx1103, gfx1150, gfx1151, gfx1152, gfx1153, gfx1200, gfx1201]
defaults: {layout: [TN, NN, NT], alpha_vector: true, bias: any, activation: any}
solutions:
  - {only_on: &rdna3 [gfx1100, gfx1101, gfx1102, gfx1103, gfx1150, gfx1151, gfx1152, gfx1153], a: bf16, d: bf16, layout: TN, tile: 256x128x64, waves: 4x2}
  - {only_on: *rdna3, a: bf16, d: bf16, layout: [NN, NT], tile: 192x192x64, waves: 4x2}
  - {only_on: &rdna4 [gfx1200, gfx1201], a: bf16, d: bf16, layout: NN, tile: 192x192x64, waves: 4x2}
  - {only_on: *rdna4, a: bf16, d: bf16, layout: NT, tile: 192x192x32, waves: 2x4}
  - {only_on: *rdna4, a: bf16, d: bf16, layout: TN, tile: 256x192x64, waves: 4x2}
  - {only_on: gfx1250, a: bf16, d: bf16, tile: 256x256x64, waves: 4x2}
  - {only_on: gfx90a, a: bf16, d: bf16, layout: [TN, NN], tile: 256x224x64, waves: 4x2}
  - {only_on: gfx90a, a: bf16, d: bf16, layout: NT, tile: 256x256x64, waves: 4x2}
  - {only_on: gfx942, a: bf16, d: bf16, tile: 256x256x64, waves: 4x2}
  - {only_on: gfx950, a: bf16, d: bf16, tile: 256x256x64, waves: 4x2}

  - {only_on: *rdna3, a: f16, d: f16, layout: TN, tile: 256x128x64, waves: 4x2}
  - {only_on: *rdna3, a: f16, d: f16, layout: [NN, NT], tile: 192x192x64, waves: 4x2}
  - {only_on: *rdna4, a: f16, d: f16, layout: NN, tile: 192x192x64, waves: 4x2}
  - {only_on: *rdna4, a: f16, d: f16, layout: NT, tile: 192x192x32, waves: 2x4}
  - {only_on: *rdna4, a: f16, d: f16, layout: TN, tile: 256x192x64, waves: 4x2}
  - {only_on: gfx1250, a: f16, d: f16, tile: 256x256x64, waves: 4x2}
  - {only_on: gfx90a, a: f16, d: f16, layout: [TN, NN], tile: 256x224x64, waves: 4x2}
  - {only_on: gfx90a, a: f16, d: f16, layout: NT, tile: 256x256x64, waves: 4x2}
  - {only_on: gfx942, a: f16, d: f16, tile: 256x256x64, waves: 4x2}
  - {only_on: gfx950, a: f16, d: f16, tile: 256x256x64, waves: 4x2}

  - {only_on: *rdna4, a: fp8, d: bf16, layout: [NN, NT], scale: any, alpha_vector: false, tile: 192x192x128, waves: 2x4}
  - {only_on: *rdna4, a: fp8, d: bf16, layout: TN, scale: any, alpha_vector: false, tile: 256x192x128, waves: 4x2}
  - {only_on: gfx1250, a: fp8, d: bf16, scale: any, alpha_vector: false, tile: 256x256x128, waves: 4x2}
  - {only_on: gfx942, a: fp8_fnuz, d: bf16, scale: any, alpha_vector: false, tile: 256x256x128, waves: 4x2}
  - {only_on: gfx950, a: fp8, d: bf16, scale: any, alpha_vector: false, tile: 256x256x128, waves: 4x2}
