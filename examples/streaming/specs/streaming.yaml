# A is read once and is large, so its loads should not push B out of the caches.
# It takes the tag 2x2, whose template this project overrides. B keeps the stock 1x2.
targets: [gfx942, gfx950]
solutions:
  - {a: bf16, d: bf16, layout: TN, tile: 128x64x64, waves: 2x2, read_a: 2x2}
