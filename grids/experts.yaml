# Every option of `grouped_linear`. N is the tokens of all experts, and the batch their number.
usual_loss: 30
worst_loss: 80
smallest: 512x1x512
largest: 8192x65536x8192
batches: [8, 32, 128]
defaults:
  layout: TN
  d: bf16
  grouped: experts
  column_scale: true
  bias: any
  activation: any
  residual: true
  gate: [false, true]
solutions:
  - {a: bf16}
  - {a: f16, d: f16}
  - {a: f32, d: f32}
  - {a: [i8, fp8, fp8_fnuz], scale: any}
  - {a: [fp8, fp8_fnuz], scale: block}
  - {a: [u4, mxfp4], b: bf16}
  - {a: [u4, mxfp4], b: f16, d: f16}
  - {a: [i8, fp8, fp8_fnuz], b: bf16, scale: any}
  - {a: [i8, fp8, fp8_fnuz], b: f16, d: f16, scale: any}
  - {a: mxfp4, b: [mxfp4, mxfp6, mxbf6, mxfp8, mxbf8], plain_scales: true}
