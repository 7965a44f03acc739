# Where a GPU spends its time. The other grids have few such sizes, and so few large tiles.
targets: [gfx942, gfx950, gfx1250]  # elsewhere the speed model is unchecked, and the cycle model disagrees
usual_loss: 14
worst_loss: 50
smallest: 4096x4096x2048
defaults: {layout: [TN, NN, NT], bias: any, activation: any}
solutions:
  - {a: bf16, d: bf16, alpha_vector: true}
  - {a: f16, d: f16, alpha_vector: true}
  - {a: [fp8, fp8_fnuz], d: bf16, scale: any}
