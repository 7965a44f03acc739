# yaml-language-server: $schema=spec.schema.json
# What hipBLASLt's smoke tests ask of Radeons, besides gemm.yaml.
targets: [gfx1100, gfx1201]
defaults: {layout: [TN, NN, NT, TT], tile: 64x64x32, waves: 2x2, bias: any, activation: any, alpha_vector: true}
solutions:
  - {a: i8, d: i8, tile: 64x64x64, bias: none}
  - {a: [fp8, bf8], b: [fp8, bf8], d: [bf16, f16, f32, fp8], scale: scalar, scale_cd: true, only_on: [gfx1201]}
