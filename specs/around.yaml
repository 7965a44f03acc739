# yaml-language-server: $schema=spec.schema.json
# The small kernels around a quantized layer or a block of experts. See docs/linear.md.
targets: [gfx90a, gfx942, gfx950, gfx1100, gfx1101, gfx1102, gfx1103, gfx1150, gfx1151, gfx1152, gfx1153, gfx1200, gfx1201, gfx1250]
defaults: {layout: NN, tile: 8x1x1, waves: 8x1}
solutions:
  - &quantize {kernel: quantize, a: [bf16, f16], b: [i8, fp8], d: i8}
  - {<<: *quantize, b: fp8_fnuz, only_on: [gfx942]}
  - {<<: *quantize, b: [mxfp4, mxfp8], only_on: [gfx950, gfx1250]}
  - {kernel: fake_quantize, a: bf16, b: [i8, fp8, mxfp4, mxfp8, nvfp4], d: bf16}
  - {kernel: weighted_sum, a: bf16, b: [f32, bf16], d: bf16}
  - {kernel: weighted_sum, a: f16, b: [f32, f16], d: f16}
  - {kernel: sort_tokens, a: i8, d: i32}
  - {kernel: pack_int4, a: i8, d: i8}
