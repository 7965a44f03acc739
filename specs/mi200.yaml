# yaml-language-server: $schema=spec.schema.json
# MI200. hipblaslt_small.yaml adds a small tile for each type and layout.
targets: [gfx90a]
defaults: {layout: [TN, NN, NT, TT], waves: 2x2}
solutions:
  - {a: bf16, d: bf16, tile: [256x128x32, 256x160x32]}
  - {a: f16, d: f16, tile: [256x128x32, 256x160x32]}
  - {a: bf16, d: bf16, tile: [128x96x64, 96x64x64, 64x64x64], layout: TN}
  - {a: f16, d: f16, tile: [128x96x64, 96x64x64, 64x64x64], layout: TN}
  - {a: f32, d: f32, tile: 128x128x16}
  - {a: i8, d: i32, tile: 256x128x64, layout: TN}
  - {a: bf16, d: bf16, tile: 64x16x128, waves: 4x1, layout: TN, split_k: [1, 4]}
  - {a: bf16, d: bf16, tile: 64x128x32, layout: TN, bias: any, activation: any, residual: true, gate: true}
  - {a: f16, d: f16, tile: 128x128x32, layout: TN, bias: any, activation: any, residual: true, bias_axis: any}
  - {a: bf16, d: bf16, tile: 128x128x32, layout: TN, bias: any, activation: any, aux: bf16, amax: true, scale_cd: true}
