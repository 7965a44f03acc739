# Written by `subtile tune`: the fastest candidate for each size, by the speed model.
# yaml-language-server: $schema=spec.schema.json
# Checksum: 1c8fc97e
targets: [gfx942, gfx950]
defaults: {layout: TN}
solutions:
  - only_on: [gfx942]
    a: f16
    d: f16
    tile: 4x128x64
    waves: 1x2
    mfma: 4x64x4
  - only_on: [gfx942]
    a: f16
    d: f16
    tile: 8x8x256
    waves: 2x2
    mfma: 4x4x64
  - only_on: [gfx942]
    a: bf16
    d: bf16
    tile: 64x16x128
    waves: 4x1
    split_k: 16
  - only_on: [gfx942]
    a: bf16
    d: bf16
    tile: 64x16x128
    waves: 4x1
    split_k: 4
  - only_on: [gfx942]
    a: f32
    d: f32
    tile: 64x32x16
    waves: 2x2
    mfma: none
  - only_on: [gfx942]
    a: bf16
    d: bf16
    bias: bf16
    activation: gelu
    tile: 64x64x64
    waves: 2x2
    split_k: 8
  - only_on: [gfx942]
    a: f16
    d: f16
    tile: 128x4x64
    waves: 2x1
    mfma: 64x4x4
  - only_on: [gfx950]
    a: f16
    d: f16
    tile: 4x128x64
    waves: 1x2
    mfma: 4x64x4
  - only_on: [gfx950]
    a: f16
    d: f16
    tile: 8x8x256
    waves: 2x2
    mfma: 4x4x64
  - only_on: [gfx950]
    a: bf16
    d: f32
    tile: 16x16x256
    waves: 1x1
    stream_k: true
    waves_k: 4
    prefer_for: [128x16x4096, 128x64x4096, 256x16x7168, 256x32x7168, 256x64x7168, 1280x16x8192]
  - only_on: [gfx950]
    a: fp8
    d: bf16
    scale: vector
    tile: 16x16x512
    waves: 1x1
    stream_k: true
    waves_k: 4
    prefer_for: [256x16x7168, 256x32x7168]
  - only_on: [gfx950]
    a: fp8
    d: bf16
    scale: vector
    tile: 16x16x1024
    waves: 1x1
    waves_k: 4
    prefer_for: [128x16x4096, 128x64x4096, 256x64x7168, 1280x16x8192, 1280x32x8192, 2112x16x7168,
      4096x16x14336]
  - only_on: [gfx950]
    a: bf16
    d: f32
    tile: 32x16x512
    waves: 2x1
    waves_k: 2
    prefer_for: [6144x16x4096, 8192x16x1024, 8192x16x8192]
  - only_on: [gfx950]
    a: fp8
    d: bf16
    scale: vector
    tile: 32x16x1024
    waves: 2x1
    waves_k: 2
    prefer_for: [1280x64x8192, 2112x32x7168, 6144x16x4096, 8192x16x1024, 8192x16x8192, 8192x16x28672]
  - only_on: [gfx950]
    a: bf16
    d: f32
    tile: 32x32x512
    waves: 2x2
    prefer_for: [6144x32x4096, 8192x32x1024, 8192x32x8192]
  - only_on: [gfx950]
    a: fp8
    d: bf16
    scale: vector
    tile: 32x32x1024
    waves: 2x2
    prefer_for: [2112x64x7168, 4096x64x14336, 6144x32x4096, 8192x32x1024, 8192x32x8192]
  - only_on: [gfx950]
    a: bf16
    d: f32
    tile: 48x32x256
    waves: 1x1
    lds_buffers: 4
    stream_k: true
    waves_k: 4
    prefer_for: [6144x64x4096]
  - only_on: [gfx950]
    a: fp8
    d: bf16
    scale: vector
    tile: 48x32x512
    waves: 1x1
    lds_buffers: 4
    stream_k: true
    waves_k: 4
    prefer_for: [6144x64x4096]
  - only_on: [gfx950]
    a: bf16
    d: bf16
    tile: 64x16x128
    waves: 4x1
    split_k: 16
  - only_on: [gfx950]
    a: bf16
    d: bf16
    tile: 64x16x128
    waves: 4x1
    split_k: 4
  - only_on: [gfx950]
    a: bf16
    d: f32
    tile: 64x16x256
    waves: 4x1
    split_k: 4
    prefer_for: [1280x32x8192, 2112x16x7168, 4096x16x14336, 8192x16x28672]
  - only_on: [gfx950]
    a: f32
    d: f32
    tile: 64x32x16
    waves: 2x2
    mfma: none
  - only_on: [gfx950]
    a: bf16
    d: f32
    tile: 64x32x256
    waves: 2x2
    stream_k: true
    prefer_for: [1280x64x8192, 2112x32x7168, 2112x64x7168, 4096x32x14336, 8192x32x28672, 8192x64x1024,
      8192x64x8192]
  - only_on: [gfx950]
    a: fp8
    d: bf16
    scale: vector
    tile: 64x32x512
    waves: 2x2
    stream_k: true
    prefer_for: [4096x32x14336, 8192x32x28672, 8192x64x1024, 8192x64x8192]
  - only_on: [gfx950]
    a: bf16
    d: bf16
    bias: bf16
    activation: gelu
    tile: 64x64x64
    waves: 2x2
    split_k: 8
  - only_on: [gfx950]
    a: f16
    d: f16
    tile: 128x4x64
    waves: 2x1
    mfma: 64x4x4
  - only_on: [gfx950]
    a: bf16
    d: f32
    tile: 128x64x128
    waves: 2x2
    stream_k: true
    prefer_for: [4096x64x14336, 8192x64x28672, 28672x16x4096, 28672x32x4096, 28672x64x4096]
  - only_on: [gfx950]
    a: fp8
    d: bf16
    scale: vector
    tile: 128x64x256
    waves: 2x2
    stream_k: true
    prefer_for: [8192x64x28672, 28672x16x4096, 28672x32x4096, 28672x64x4096]
