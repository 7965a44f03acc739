# yaml-language-server: $schema=spec.schema.json
# Small M or N: split-K, the 4x4 instructions and the vector ALU.
targets: [gfx942, gfx950]
defaults: {a: bf16, d: bf16, layout: TN}
solutions:
  - {tile: 64x16x128, waves: 4x1, split_k: [4, 16]}
  - {tile: 64x64x64, waves: 2x2, split_k: 8, bias: bf16, activation: gelu}
  - {a: f16, d: f16, tile: 4x128x64, waves: 1x2, mfma: 4x64x4}
  - {a: f16, d: f16, tile: 128x4x64, waves: 2x1, mfma: 64x4x4}
  - {a: f16, d: f16, tile: 8x8x256, waves: 2x2, mfma: 4x4x64}
  - {a: f32, d: f32, tile: 64x32x16, waves: 2x2, mfma: none}
