targets: [gfx942, gfx950]
defaults: {layout: TN, tile: 32x32x64, waves: 1x1}
solutions:
  - {a: bf16, d: bf16, prefer_for: [4096x4096x4096]}
  - {a: bf16, d: bf16, tile: 64x64x64, waves: 2x2}
  - {a: f16, d: f32, layout: NT, split_k: 2, bias: f16, activation: silu}
  - {a: i8, d: i32, only_on: [gfx942]}
  - {a: fp8_fnuz, d: fp8_fnuz, scale: scalar, only_on: [gfx942]}
  - {a: f16, d: f16, layout: NN, tiled_b: true, only_on: [gfx950]}
  - {a: fp8, d: bf16, tile: 32x32x128, scale: vector, activation: relu, only_on: [gfx950]}
  - {a: mxfp4, d: f32, tile: 32x32x256, only_on: [gfx950]}
  - {a: f32, d: f32, tile: 32x32x16, bias: f32, fragments: {epilogue: fragments/clamp.py:relu6}, only_on: [gfx950]}
