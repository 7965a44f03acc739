# `linear` in the formats that most models have. The weight is A, and the tokens lie along N.
usual_loss: 25
worst_loss: 80
smallest: 512x1x512
largest: 32768x16384x32768
defaults: {layout: TN, d: bf16, bias: any, activation: any, residual: true}
solutions:
  - {a: bf16, gate: [false, true]}
  - {a: f16, d: f16}
  - {a: [i8, fp8, fp8_fnuz], scale: any}
  - {a: [fp8, fp8_fnuz], scale: block}
  - {a: [u4, mxfp4], b: bf16}
  - {a: u4, b: f16, d: f16}
