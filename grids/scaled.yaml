# fp8 with scales, in the target's own form.
usual_loss: 24
worst_loss: 80
defaults: {a: [fp8, fp8_fnuz], bias: any, activation: any}
solutions:
  - {d: [bf16, f16, f32], layout: [TN, NN, NT, TT], scale: any}
  # hipBLASLt needs a kernel for each kind of scale.
  - {d: bf16, layout: TN, scale: [scalar, vector], alpha_vector: true, only_on: [gfx942, gfx950, gfx1250]}
