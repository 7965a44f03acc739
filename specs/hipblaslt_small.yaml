# yaml-language-server: $schema=spec.schema.json
# For MI200, Radeon and Ryzen AI: a kernel for each type and layout that hipBLASLt's smoke tests ask for.
targets: [gfx90a, gfx1100, gfx1101, gfx1102, gfx1103, gfx1150, gfx1151, gfx1152, gfx1153, gfx1200, gfx1201]
defaults: {layout: [TN, NN, NT, TT], tile: 64x64x32, waves: 2x2, bias: any, activation: any, alpha_vector: true}
solutions:
  - {a: bf16, d: [bf16, f32]}
  - {a: f16, d: [f16, f32]}
  - {a: f32, d: f32, tile: 64x32x16}
  - {a: f64, d: f64, tile: 32x32x16, bias: none, activation: none, alpha_vector: false}
  - {a: i8, d: i32, tile: 64x64x64, bias: none}
  - {a: i8, d: i8, tile: 64x64x64, bias: none, only_on: [gfx1100, gfx1201]}
  - {a: [fp8, bf8], b: [fp8, bf8], d: [bf16, f16, f32, fp8], scale: scalar, scale_cd: true, only_on: [gfx1201]}
