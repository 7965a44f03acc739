# Written by `subtile tune`: the fastest candidate for each size, by the cycle model.
# yaml-language-server: $schema=spec.schema.json
targets: [gfx942, gfx950]
defaults: {a: bf16, d: bf16, layout: TN}
solutions:
  - only_on: [gfx942]
    tile: 16x16x512
    waves: 1x1
    prefer_for: [4096x16x14336, 6144x16x4096, 8192x16x8192, 8192x16x28672]
  - only_on: [gfx942]
    tile: 64x64x64
    waves: 2x2
    split_k: 4
    prefer_for: [4096x128x14336, 8192x128x28672]
  - only_on: [gfx942]
    tile: 64x64x128
    waves: 2x2
    prefer_for: [6144x128x4096, 8192x128x8192, 28672x16x4096]
  - only_on: [gfx942]
    tile: 128x128x64
    waves: 2x2
    prefer_for: [4096x1024x14336, 8192x1024x8192, 8192x1024x28672, 28672x128x4096, 28672x1024x4096]
  - only_on: [gfx942]
    tile: 160x160x64
    waves: 2x2
    prefer_for: [6144x1024x4096]
  - only_on: [gfx942]
    tile: 256x224x64
    waves: 4x2
    prefer_for: [4096x8192x14336, 6144x8192x4096, 8192x8192x8192, 8192x8192x28672, 28672x8192x4096]
  - only_on: [gfx950]
    tile: 16x16x256
    waves: 1x1
    prefer_for: [4096x16x14336, 6144x16x4096, 8192x16x8192, 8192x16x28672]
  - only_on: [gfx950]
    tile: 64x64x64
    waves: 2x2
    prefer_for: [6144x128x4096, 8192x128x8192, 28672x16x4096]
  - only_on: [gfx950]
    tile: 128x64x64
    waves: 2x2
    split_k: 4
    prefer_for: [4096x128x14336, 8192x128x28672]
  - only_on: [gfx950]
    tile: 128x128x128
    waves: 2x2
    prefer_for: [4096x1024x14336, 28672x128x4096]
  - only_on: [gfx950]
    tile: 256x128x64
    waves: 2x2
    prefer_for: [6144x1024x4096, 8192x1024x8192, 8192x1024x28672]
  - only_on: [gfx950]
    tile: 256x256x64
    waves: 2x2
    prefer_for: [4096x8192x14336, 6144x8192x4096, 8192x8192x8192, 8192x8192x28672, 28672x1024x4096,
      28672x8192x4096]
