# yaml-language-server: $schema=spec.schema.json
# MI200: 16-bit TN kernels with no epilogue, and one for a bias along N.
targets: [gfx90a]
defaults: {layout: TN, waves: 2x2}
solutions:
  - {a: bf16, d: bf16, tile: [256x128x32, 256x160x32, 128x96x64, 96x64x64, 64x64x64]}
  - {a: f16, d: f16, tile: [256x128x32, 256x160x32, 128x96x64, 96x64x64, 64x64x64]}
  - {a: bf16, d: bf16, tile: 64x16x128, waves: 4x1, split_k: [1, 4]}
  - {a: f16, d: f16, tile: 128x128x32, bias: any, activation: any, residual: true, bias_axis: any}
