targets: [gfx950, gfx1201]
defaults: {a: bf16, d: bf16, layout: TN, tile: 16x16x64, waves: 1x1, only_on: [gfx950]}
solutions:
  - {only_on: [gfx950, gfx1201], prefer_for: [4096x4096x4096], compute_units: 32}
  - {only_on: [gfx950, gfx1201], tile: 32x32x64}
  - {stream_k: true, bias: any, activation: any, aux: bf16}
  - {split_k: 2, bias: f16, activation: relu}
  - {bias: f32, bias_gradient: d, amax: true}
  - {tiled_a: true, gate: true, activation: silu, residual: true}
  - {grouped: experts, column_scale: true}
  - {a: u4, b: bf16, tile: 16x16x128}
  - {a: u4, b: f16, d: f16, tile: 16x16x128, large_groups: true, source_swap: true}
  - {a: fp8, tile: 16x16x128, scale: block}
  - {d: f32, fragments: {operation: fragments/soft_cap.py:soft_cap}}
