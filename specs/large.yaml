# Written by `subtile cover`, from the grid of this name.
# yaml-language-server: $schema=spec.schema.json
# Checksum: 73b7508a
targets: [gfx942, gfx950, gfx1250]
defaults: {layout: [TN, NN, NT], alpha_vector: true, bias: any, activation: any}
solutions:
  - {only_on: gfx1250, a: bf16, d: bf16, tile: 256x256x64, waves: 4x2}
  - {only_on: gfx942, a: bf16, d: bf16, tile: 256x256x64, waves: 4x2}
  - {only_on: gfx950, a: bf16, d: bf16, tile: 256x256x64, waves: 4x2}

  - {only_on: gfx1250, a: f16, d: f16, tile: 256x256x64, waves: 4x2}
  - {only_on: gfx942, a: f16, d: f16, tile: 256x256x64, waves: 4x2}
  - {only_on: gfx950, a: f16, d: f16, tile: 256x256x64, waves: 4x2}

  - {only_on: gfx1250, a: fp8, d: bf16, scale: any, alpha_vector: false, tile: 256x256x128, waves: 4x2}
  - {only_on: gfx942, a: fp8_fnuz, d: bf16, scale: any, alpha_vector: false, tile: 256x256x128, waves: 4x2}
  - {only_on: gfx950, a: fp8, d: bf16, scale: any, alpha_vector: false, tile: 256x256x128, waves: 4x2}
