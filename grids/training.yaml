# The epilogues of training, in the layouts of each pass.
usual_loss: 31
worst_loss: 65
smallest: 64x64x64
defaults: {a: bf16, d: bf16, bias: any, activation: any}
solutions:
  # Forward
  - {layout: [TN, NN], aux: bf16, amax: true, scale_cd: true}
  - {layout: [TN, NN], aux: f16, amax: true, scale_cd: true, a: f16, d: f16}
  - {layout: TN, aux: bf16, amax: true, scale_cd: true, scale: scalar, a: fp8, d: [bf16, fp8]}
  - {layout: TN, aux: bf16, amax: true, scale_cd: true, scale: scalar, a: fp8_fnuz, d: [bf16, fp8_fnuz]}
  # The input's gradient
  - {layout: [TN, NN], aux: bf16, gradient: true, bias: none}
  - {layout: [TN, NN], aux: f16, gradient: true, bias: none, a: f16, d: f16}
  - {layout: NN, aux: bf16, gradient: true, bias_gradient: d}
  - {layout: NN, aux: f16, gradient: true, bias_gradient: d, a: f16, d: f16}
  # The weight's gradient
  - {layout: NT, activation: none, bias_gradient: [a, b]}
  - {layout: NT, activation: none, bias_gradient: [a, b], a: f16, d: f16}
