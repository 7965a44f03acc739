# `linear` in its other formats, and with a gate. See docs/formats.md.
usual_loss: 29
worst_loss: 80
smallest: 512x1x512
largest: 32768x16384x32768
defaults: {layout: TN, d: bf16, bias: any, activation: any, residual: true, gate: [false, true]}
solutions:
  - {a: f32, d: f32}
  - {a: f16, d: f16, gate: true}
  - {a: [i8, fp8, fp8_fnuz], scale: any, gate: true}
  - {a: [i8, fp8, fp8_fnuz], d: f16, scale: any, gate: false}
  - {a: [fp8, fp8_fnuz], scale: block, gate: true}
  - {a: [fp8, fp8_fnuz], d: f16, scale: block, gate: false}
  - {a: [u4, mxfp4], b: bf16, gate: true}
  - {a: u4, b: f16, d: f16, gate: true}
  - {a: mxfp4, b: f16, d: f16}
  - {a: nvfp4, b: bf16, scale: any, gate: false}
  - {a: [i8, fp8, fp8_fnuz], b: bf16, scale: any}
  - {a: [i8, fp8, fp8_fnuz], b: f16, d: f16, scale: any}
  - {a: mxfp4, b: [mxfp4, mxfp6, mxbf6, mxfp8, mxbf8], plain_scales: true}
