# Types that few programs ask for, and batches of pointers.
usual_loss: 29
worst_loss: 80
defaults: {layout: [TN, NN, NT, TT]}
solutions:
  - {a: xf32, d: f32, bias: any, activation: any, alpha_vector: true}
  - {a: f64, d: f64, only_on: [gfx1100, gfx1101, gfx1102, gfx1103, gfx1150, gfx1151, gfx1152, gfx1153, gfx1200, gfx1201, gfx1250]}
  - {a: [mxfp4, mxfp8], d: bf16}
  - {a: nvfp4, d: bf16, layout: TN}
  - {a: f16, d: f16, compute: [fp8, fp8_fnuz], bias: any, activation: any, alpha_vector: true}
  - {pointer_array: true, a: bf16, d: bf16}
  - {pointer_array: true, a: f16, d: f16}
  - {pointer_array: true, a: f32, d: f32}
