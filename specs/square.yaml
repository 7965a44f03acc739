# Written by `subtile tune`: the fastest candidate for each size, by the speed model.
# yaml-language-server: $schema=spec.schema.json
# Checksum: 7641b516
targets: [gfx942, gfx950]
defaults: {a: bf16, d: bf16, layout: TN}
solutions:
  - only_on: [gfx942]
    tile: 16x16x256
    waves: 1x1
    waves_k: 4
    prefer_for: [256x256x256]
  - only_on: [gfx942]
    tile: 32x32x256
    waves: 2x2
    prefer_for: [512x512x512]
  - only_on: [gfx942]
    tile: 64x64x128
    waves: 2x2
    prefer_for: [1024x1024x1024]
  - only_on: [gfx942]
    tile: 128x128x64
    waves: 2x2
    prefer_for: [2048x2048x2048]
  - only_on: [gfx942]
    tile: 256x128x64
    waves: 2x2
    prefer_for: [3072x3072x3072]
  - only_on: [gfx942]
    tile: 256x224x64
    waves: 4x2
    prefer_for: [4096x4096x4096]
  - only_on: [gfx942]
    tile: 256x256x64
    waves: 2x2
    stream_k: true
    prefer_for: [8192x8192x8192, 16384x16384x16384]
  - only_on: [gfx950]
    tile: 16x16x256
    waves: 1x1
    waves_k: 4
  - only_on: [gfx950]
    tile: 32x32x128
    waves: 2x2
    prefer_for: [256x256x256, 512x512x512]
  - only_on: [gfx950]
    tile: 64x64x64
    waves: 2x2
  - only_on: [gfx950]
    tile: 64x64x256
    waves: 2x2
    prefer_for: [1024x1024x1024]
  - only_on: [gfx950]
    tile: 128x128x128
    waves: 2x2
    prefer_for: [2048x2048x2048]
  - only_on: [gfx950]
    tile: 192x192x64
    waves: 2x2
    prefer_for: [3072x3072x3072]
  - only_on: [gfx950]
    tile: 256x256x64
    waves: 2x2
    prefer_for: [4096x4096x4096, 8192x8192x8192, 16384x16384x16384]
