# yaml-language-server: $schema=spec.schema.json
# One tile for each fused operation, so that every option of `gemm` has a kernel in the 16-bit types.
targets: [gfx942, gfx950]
defaults: {layout: TN, tile: 128x128x64, waves: 2x2, bias: any, activation: any}
solutions:
  # Inference
  - {a: bf16, d: bf16, bias_axis: any, residual: true}
  - {a: f16, d: f16, bias_axis: any, residual: true}
  - {a: bf16, d: bf16, gate: true, residual: true, tile: 64x128x64}
  - {a: f16, d: f16, gate: true, residual: true, tile: 64x128x64}
  # Training
  - {a: bf16, d: bf16, aux: bf16, amax: true, scale_cd: true, alpha_vector: true, scale: scalar}
  - {a: f16, d: f16, aux: f16, amax: true, scale_cd: true, alpha_vector: true, scale: scalar}
  - {a: bf16, d: bf16, layout: NN, aux: bf16, gradient: true, bias: none}
  - {a: bf16, d: bf16, layout: NN, aux: bf16, gradient: true, bias_gradient: d}
  - {a: bf16, d: bf16, layout: NT, activation: none, bias_gradient: [a, b]}
  # 8-bit results, which need D's scale and amax
  - {a: fp8, d: fp8, tile: 128x128x128, aux: bf16, amax: true, scale_cd: true, scale: scalar, only_on: gfx950}
  - a: fp8_fnuz
    d: fp8_fnuz
    tile: 128x128x128
    aux: bf16
    amax: true
    scale_cd: true
    scale: scalar
    only_on: gfx942
