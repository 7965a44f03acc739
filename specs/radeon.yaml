# yaml-language-server: $schema=spec.schema.json
# Radeon and Ryzen AI. hipblaslt_small.yaml adds a small tile for each type and layout.
targets: [gfx1100, gfx1101, gfx1102, gfx1103, gfx1150, gfx1151, gfx1152, gfx1153, gfx1200, gfx1201]
defaults: {layout: TN, waves: 2x2}
solutions:
  - {a: bf16, d: bf16, tile: 128x128x32}
  - {a: f16, d: f16, tile: 128x128x32}
  - {a: bf16, d: bf16, tile: 64x96x64, only_on: &rdna3 [gfx1100, gfx1101, gfx1102, gfx1103, gfx1150, gfx1151, gfx1152, gfx1153]}
  - {a: f16, d: f16, tile: 64x96x64, only_on: *rdna3}
  - {a: bf16, d: bf16, tile: 64x64x64, only_on: &rdna4 [gfx1200, gfx1201]}
  - {a: f16, d: f16, tile: 64x64x64, only_on: *rdna4}
  - {a: bf16, d: bf16, tile: 128x128x16, layout: [NN, NT, TT], only_on: *rdna3}
  - {a: f16, d: f16, tile: 128x128x16, layout: [NN, NT, TT], only_on: *rdna3}
  - {a: bf16, d: bf16, tile: 128x96x32, waves: 4x1, layout: NN, only_on: *rdna3}
  - {a: f16, d: f16, tile: 128x96x32, waves: 4x1, layout: NN, only_on: *rdna3}
  - {a: bf16, d: bf16, tile: 128x96x16, layout: NT, only_on: *rdna3}
  - {a: f16, d: f16, tile: 128x96x16, layout: NT, only_on: *rdna3}
  - {a: bf16, d: bf16, tile: 128x128x32, layout: [NN, NT, TT], only_on: *rdna4}
  - {a: f16, d: f16, tile: 128x128x32, layout: [NN, NT, TT], only_on: *rdna4}
  - {a: bf16, d: bf16, tile: 256x128x32, waves: 4x2, layout: NT, only_on: *rdna4}
  - {a: f16, d: f16, tile: 256x128x32, waves: 4x2, layout: NT, only_on: *rdna4}
  - {a: bf16, d: bf16, tile: 64x16x128, waves: 4x1, split_k: [1, 4]}
  - {a: f16, d: f16, tile: 64x16x128, waves: 4x1}
  - {a: i8, d: i32, tile: 128x128x64}
  - {a: fp8, d: [bf16, f16], tile: 128x128x64, scale: any, bias: any, only_on: [gfx1200, gfx1201]}
  - {a: bf16, d: bf16, tile: 64x64x32, bias: any, activation: any, residual: true, gate: true}
  - {a: f16, d: f16, tile: 64x64x32, bias: any, activation: any, residual: true, bias_axis: any}
  - {a: bf16, d: bf16, tile: 64x64x32, bias: any, activation: any, aux: bf16, amax: true, scale_cd: true}
