# yaml-language-server: $schema=spec.schema.json
# One kernel for each kind of request that hipBLASLt's own tests make, and gemm.yaml does not serve.
targets: [gfx942, gfx950]
defaults: {layout: [TN, NN, NT, TT], tile: 64x64x64, waves: 2x2, bias: any, activation: any, alpha_vector: true}
solutions:
  # It passes over Stream-K kernels unless asked, so the largest tile is here without.
  - {a: bf16, d: bf16, tile: 256x256x64, layout: TN}
  - {a: f16, d: f16, tile: 256x256x64, layout: TN}
  - {a: i8, d: i8, tile: 64x64x128, bias: none, only_on: [gfx942]}

  # Training: the auxiliary output, the activation's derivative, and the bias gradients of A and B.
  - {a: bf16, d: bf16, aux: bf16}
  - {a: f16, d: f16, aux: f16}
  - {a: [bf16, f16, f32], d: f32, aux: f32, tile: 64x64x32, only_on: [gfx942]}
  - {a: f16, d: f32, aux: f16, only_on: [gfx942]}
  - {a: bf16, d: bf16, aux: bf16, gradient: true, bias: none, layout: NN}
  - {a: f32, d: f32, aux: f32, gradient: true, bias: none, tile: 64x64x32, only_on: [gfx942]}
  - {a: f16, d: f16, aux: f16, gradient: true, bias_gradient: d, only_on: [gfx942]}
  - {a: f32, d: f32, bias_gradient: b, activation: none, tile: 64x64x32, only_on: [gfx942]}
  - {a: f16, d: f32, bias_gradient: b, activation: none, layout: NT, only_on: [gfx942]}
  - {a: f16, d: f16, aux: f16, gradient: true, bias: none, only_on: [gfx942]}
  - {a: f16, d: f16, bias_gradient: [a, b], activation: none, only_on: [gfx942]}
  - {a: bf16, d: [bf16, f32], bias_gradient: b, activation: none, layout: NT}

  # 8-bit floats.
  - {a: [fp8, bf8], b: [fp8, bf8], d: [bf16, f16, f32, fp8], layout: TN, tile: 64x64x128,
     scale: scalar, scale_cd: true, only_on: [gfx950]}
  - {a: [fp8_fnuz, bf8_fnuz], b: [fp8_fnuz, bf8_fnuz], d: [bf16, f16, f32, fp8_fnuz, bf8_fnuz],
     scale: scalar, scale_cd: true, only_on: [gfx942]}
  - {a: [fp8_fnuz, bf8_fnuz], b: [fp8_fnuz, bf8_fnuz], d: [fp8_fnuz, bf8_fnuz],
     scale: scalar, scale_cd: true, amax: true, only_on: [gfx942]}
  - {a: fp8_fnuz, d: bf16, layout: TN, scale: vector, only_on: [gfx942]}
  - {a: fp8_fnuz, d: fp8_fnuz, layout: TN, scale: scalar, scale_cd: true, aux: [fp8_fnuz, f16], only_on: [gfx942]}
  - {a: fp8_fnuz, d: fp8_fnuz, layout: TN, scale: scalar, scale_cd: true, aux: f16, amax: true, only_on: [gfx942]}
  - {a: [fp8_fnuz, bf8_fnuz], b: [fp8_fnuz, bf8_fnuz], d: f32,
     scale: scalar, bias_gradient: b, activation: none, only_on: [gfx942]}

  # An 8-bit float that the kernel widens to the other input's f16.
  - {a: fp8_fnuz, b: f16, d: [f16, f32, fp8_fnuz], scale: scalar, scale_cd: true, only_on: [gfx942]}
  - {a: f16, b: fp8_fnuz, d: [f16, f32, fp8_fnuz], scale: scalar, scale_cd: true, only_on: [gfx942]}

  # f16 that the kernel rounds to 8 bits.
  - {a: f16, d: f16, compute: [fp8_fnuzxbf8_fnuz, bf8_fnuzxfp8_fnuz], only_on: [gfx942]}
