# yaml-language-server: $schema=spec.schema.json
# Epilogues: bias, activations, input scales and 8-bit output.
targets: [gfx942, gfx950]
defaults: {a: bf16, d: bf16, layout: TN, tile: 128x128x64, waves: 2x2}
solutions:
  - {bias: bf16, activation: [relu, gelu, silu]}
  - {a: f16, d: f16, bias: [f16, f32]}
  - {tile: 256x256x64, bias: bf16, activation: gelu, only_on: [gfx950]}
  - {a: i8, tile: 128x128x128, scale: vector, bias: f32}
  - {a: fp8, d: [bf16, fp8], tile: 128x128x128, scale: [scalar, vector], only_on: [gfx950]}
  - {a: bf8, d: bf8, tile: 128x128x128, scale: scalar, only_on: [gfx950]}
  - {a: fp8_fnuz, d: [bf16, fp8_fnuz], tile: 128x128x128, scale: [scalar, vector], only_on: [gfx942]}
  - {a: bf8_fnuz, d: bf8_fnuz, tile: 128x128x128, scale: scalar, only_on: [gfx942]}
  - {a: mxfp4, tile: 128x192x256, bias: f32, activation: silu, only_on: [gfx950]}
