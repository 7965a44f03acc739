# yaml-language-server: $schema=spec.schema.json
# For operands in hipBLASLt's swizzled orders, in the types that its tests ask for.
targets: [gfx942]
defaults: {layout: TN, tile: 128x128x64, waves: 2x2, bias: any, activation: any, alpha_vector: true}
solutions:
  - {tiled_a: true, a: f16, d: [f16, f32]}
  - {tiled_a: true, a: bf16, d: bf16}
  - {tiled_a: true, a: fp8_fnuz, d: f16, tile: 128x128x128, scale: scalar}
  - {tiled_b: true, a: f16, d: [f16, f32]}
  - {tiled_b: true, a: bf16, d: bf16}
  - {tiled_b: true, a: fp8_fnuz, d: f16, tile: 128x128x128, scale: scalar}
