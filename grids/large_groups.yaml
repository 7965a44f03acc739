# int4 in groups of 128 or more, as GPTQ and AWQ have it, for few tokens. linear.yaml serves more.
usual_loss: 25
worst_loss: 80
smallest: 2048x1x2048
largest: 32768x16x32768
defaults: {a: u4, large_groups: true, layout: TN, bias: any, activation: any, residual: true}
solutions:
  - {b: bf16, d: bf16}
  - {b: f16, d: f16}
