# yaml-language-server: $schema=spec.schema.json
# Layers with 1 to 64 tokens: the weight is A, and the tokens lie along N. `tiled_a` is for a prepared weight.
targets: [gfx90a, gfx942, gfx950, gfx1100, gfx1101, gfx1102, gfx1103, gfx1150, gfx1151, gfx1152, gfx1153, gfx1200, gfx1201]
defaults: {a: bf16, d: bf16, layout: TN}
solutions:
  - &cdna_tiled_16
    only_on: &cdna [gfx90a, gfx942, gfx950]
    tile: 32x16x256
    waves: 1x1
    waves_k: 4
    tiled_a: true
    read_b: direct
  - {<<: *cdna_tiled_16, tile: 48x16x256}
  - {<<: *cdna_tiled_16, tile: 112x16x128, waves_k: 2}
  - {only_on: *cdna, tile: 32x32x256, waves: 2x1, waves_k: 2, tiled_a: true}
  - {only_on: *cdna, tile: 128x32x128, waves: 4x1, tiled_a: true}
  # With these, Llama-70B's layers nearly fill 104 compute units.
  - {<<: *cdna_tiled_16, only_on: [gfx90a], tile: [80x16x256, 112x16x128, 80x32x128, 112x32x128]}
  - &older_tiled_64 {only_on: &older [gfx90a, gfx942], tile: 32x64x128, waves: 2x1, waves_k: 2, tiled_a: true}
  - {<<: *older_tiled_64, tile: 96x64x128}
  - {only_on: *older, tile: 32x16x256, waves: 2x1, waves_k: 2, lds_buffers: 2}
  - {only_on: *older, tile: 32x64x128, waves: 1x1, waves_k: 4, lds_buffers: 2}
  - {only_on: [gfx950], tile: 32x64x256, waves: 2x1, waves_k: 2, tiled_a: true, lds_buffers: 3}
  - {only_on: [gfx950], tile: 128x64x128, waves: 4x1, tiled_a: true, lds_buffers: 3}
  - {only_on: [gfx950], tile: 32x16x256, waves: 2x1, lds_buffers: 4}
  - {only_on: [gfx950], tile: 32x64x128, waves: 2x2, lds_buffers: 4}

  - &rdna4_tiled_16 {only_on: &rdna4 [gfx1200, gfx1201], tile: 64x16x128, waves: 2x1, waves_k: 2, tiled_a: true}
  - {only_on: *rdna4, tile: 64x32x128, waves: 4x1, tiled_a: true}
  - {only_on: *rdna4, tile: 64x64x128, waves: 4x1, tiled_a: true}
  - {only_on: *rdna4, tile: 64x16x128, waves: 4x1}
  - {only_on: *rdna4, tile: 64x64x64, waves: 2x2}
  # Both halves of an RDNA3 wave hold the same operand, so a direct load would fetch it twice.
  - only_on: &rdna3 [gfx1100, gfx1101, gfx1102, gfx1103, gfx1150, gfx1151, gfx1152, gfx1153]
    tile: 64x16x128
    waves: 1x1
    waves_k: 4
  - {only_on: *rdna3, tile: 64x32x64, waves: 2x1, waves_k: 2}
  - {only_on: *rdna3, tile: 64x64x64, waves: 2x2}

  # For a prepared weight, with every option of `linear`, and for 8-bit types in tiles of as many bytes.
  - {<<: [*cdna_tiled_16, &layer {bias: any, activation: any, residual: true}], gate: [false, true]}
  - {<<: [*cdna_tiled_16, *layer], a: f16, d: f16}
  - {<<: [*cdna_tiled_16, *layer], a: [i8, fp8, fp8_fnuz], scale: any, tile: 32x16x512}
  - {<<: [*rdna4_tiled_16, *layer]}
