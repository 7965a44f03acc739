# Plain types in every layout, with the epilogue that hipBLASLt asks of every kernel.
usual_loss: 25
worst_loss: 80
defaults: {layout: [TN, NN, NT, TT], bias: any, activation: any, alpha_vector: true}
solutions:
  - {a: bf16, d: [bf16, f32]}
  - {a: f16, d: [f16, f32]}
  - {a: f32, d: f32}
  - {a: i8, d: i32, bias: none}
  - {a: f64, d: f64, bias: none, activation: none, alpha_vector: false, only_on: [gfx90a, gfx942, gfx950]}
