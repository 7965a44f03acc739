# The types of problem that specs/layers.yaml is tuned for, with `--widen`. docs/tuning.md has the commands.
targets: [gfx942, gfx950]
defaults: {d: bf16, layout: TN, tile: 128x128x128, waves: 2x2, bias: any, activation: any, residual: true}
solutions:
  - {a: f16, d: f16, tile: 128x128x64}
  - {a: i8, scale: any}
  - {a: fp8, scale: [any, block], only_on: [gfx950]}
  - {a: fp8_fnuz, scale: [any, block], only_on: [gfx942]}
  - {a: mxfp4, tile: 128x128x256, plain_scales: [false, true], only_on: [gfx950]}
