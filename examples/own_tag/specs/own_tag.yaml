# The same kernel twice: with the stock templates, and with tags of our own for A's loads and D's stores.
targets: [gfx942, gfx950]
defaults: {a: bf16, d: bf16, layout: TN, tile: 64x64x128, waves: 2x2, read_a: 2x4, store_shape: 2x1}
solutions:
  - {}
  - {read_tag_a: urgent, store_tag: once}
