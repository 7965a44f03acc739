# yaml-language-server: $schema=spec.schema.json
# The same product by other routes: each tag, pinned subtiles, other instruction shapes, transposed results.
targets: [gfx950]
defaults: {a: bf16, d: bf16, layout: TN, tile: 128x128x64, waves: 2x2}
solutions:
  - {read_a: 1x1, read_b: 1x1}
  - {read_a: 2x2, read_b: 2x2}
  - {read_a: 1x1, local_read_a: 1x2, local_read_b: 1x2}
  - {subtile_count_a: 2, subtile_stride_a: 1}
  - {mfma: 32x32x16, layout: [TN, NT]}
  - {source_swap: true}
  - {tile: 96x192x64}
  - {tile: 256x256x64, waves: 2x4}
  - {tile: 128x128x16}
