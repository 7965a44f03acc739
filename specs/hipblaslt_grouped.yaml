# yaml-language-server: $schema=spec.schema.json
# hipBLASLt's grouped GEMM, in the types that its tests ask for.
targets: [gfx90a, gfx942, gfx950, gfx1100, gfx1101, gfx1102, gfx1103, gfx1150, gfx1151, gfx1152, gfx1153, gfx1200, gfx1201]
defaults: {grouped: problems, layout: [TN, NN, NT, TT], tile: 128x128x32, waves: 2x2,
           bias: any, activation: any, alpha_vector: true, only_on: [gfx942]}
solutions:
  - {a: f16, d: [f16, f32]}
  - {a: bf16, d: bf16}
  - {a: xf32, d: f32, tile: 64x64x32}
  - {a: fp8_fnuz, d: f16, layout: TN, tile: 128x128x64, scale: scalar}
  - {a: f16, d: f16, layout: [TN, NN], only_on: [gfx90a, gfx950]}
  - {a: f16, d: f16, layout: TN, tile: 64x64x32, only_on: [gfx1100, gfx1101, gfx1102, gfx1103, gfx1150, gfx1151, gfx1152, gfx1153, gfx1200, gfx1201]}
