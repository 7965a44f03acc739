# yaml-language-server: $schema=spec.schema.json
# Radeon and Ryzen AI: 16-bit TN kernels with no epilogue, and one for a bias along N.
targets: [gfx1100, gfx1101, gfx1102, gfx1103, gfx1150, gfx1151, gfx1152, gfx1153, gfx1200, gfx1201]
defaults: {layout: TN, waves: 2x2}
solutions:
  - {a: bf16, d: bf16, tile: 128x128x32}
  - {a: f16, d: f16, tile: 128x128x32}
  - {a: bf16, d: bf16, tile: 64x96x64, only_on: &rdna3 [gfx1100, gfx1101, gfx1102, gfx1103, gfx1150, gfx1151, gfx1152, gfx1153]}
  - {a: f16, d: f16, tile: 64x96x64, only_on: *rdna3}
  - {a: bf16, d: bf16, tile: 64x64x64, only_on: &rdna4 [gfx1200, gfx1201]}
  - {a: f16, d: f16, tile: 64x64x64, only_on: *rdna4}
  - {a: bf16, d: bf16, tile: 64x16x128, waves: 4x1, split_k: [1, 4]}
  - {a: f16, d: f16, tile: 64x64x32, bias: any, activation: any, residual: true, bias_axis: any}
