# Written by `subtile tune`: the fastest candidate for each size, by the speed model.
# yaml-language-server: $schema=spec.schema.json
# Checksum: 3680a50f
targets: [gfx942, gfx950]
defaults: {layout: TN, bias: any, activation: any, residual: true}
solutions:
  - only_on: [gfx942]
    a: f16
    d: f16
    tile: 16x16x256
    waves: 1x1
    stream_k: true
    waves_k: 4
    prefer_for: [128x16x4096, 128x64x4096, 256x16x7168]
  - only_on: [gfx942]
    a: fp8_fnuz
    d: bf16
    scale: any
    tile: 16x16x512
    waves: 1x1
    stream_k: true
    waves_k: 4
    prefer_for: [128x16x4096, 128x64x4096, 256x16x7168, 256x32x7168, 256x64x7168]
  - only_on: [gfx942]
    a: i8
    d: bf16
    scale: any
    tile: 16x16x512
    waves: 1x1
    stream_k: true
    waves_k: 4
    prefer_for: [128x16x4096, 128x64x4096, 256x16x7168, 256x32x7168, 256x64x7168]
  - only_on: [gfx942]
    a: f16
    d: f16
    tile: 32x16x256
    waves: 2x1
    stream_k: true
    waves_k: 2
    prefer_for: [256x32x7168, 1280x16x8192, 2112x16x7168, 8192x16x1024]
  - only_on: [gfx942]
    a: fp8_fnuz
    d: bf16
    scale: block
    tile: 32x16x256
    waves: 2x1
    stream_k: true
    waves_k: 2
    prefer_for: [128x16x4096, 128x64x4096, 256x16x7168, 256x32x7168, 1280x16x8192, 1280x32x8192,
      2112x16x7168, 8192x16x1024]
  - only_on: [gfx942]
    a: fp8_fnuz
    d: bf16
    scale: any
    tile: 32x16x512
    waves: 2x1
    waves_k: 2
    prefer_for: [6144x16x4096, 8192x16x1024, 8192x16x8192, 8192x16x28672, 8192x32x1024, 28672x16x4096]
  - only_on: [gfx942]
    a: i8
    d: bf16
    scale: any
    tile: 32x16x512
    waves: 2x1
    waves_k: 2
    prefer_for: [6144x16x4096, 8192x16x1024, 8192x16x8192, 8192x16x28672, 8192x32x1024, 28672x16x4096]
  - only_on: [gfx942]
    a: f16
    d: f16
    tile: 32x32x256
    waves: 2x2
    stream_k: true
    prefer_for: [256x64x7168, 256x128x7168, 1280x32x8192, 2112x32x7168, 8192x32x1024]
  - only_on: [gfx942]
    a: fp8_fnuz
    d: bf16
    scale: block
    tile: 32x32x512
    waves: 2x2
    stream_k: true
    prefer_for: [256x64x7168, 256x128x7168, 2112x32x7168, 8192x32x1024, 28672x32x4096]
  - only_on: [gfx942]
    a: fp8_fnuz
    d: bf16
    scale: any
    tile: 32x32x512
    waves: 2x2
    split_k: 4
    prefer_for: [256x128x7168, 1280x16x8192, 1280x32x8192, 1280x64x8192, 2112x16x7168, 2112x32x7168]
  - only_on: [gfx942]
    a: i8
    d: bf16
    scale: any
    tile: 32x32x512
    waves: 2x2
    split_k: 4
    prefer_for: [256x128x7168, 1280x16x8192, 1280x32x8192, 1280x64x8192, 2112x16x7168, 2112x32x7168]
  - only_on: [gfx942]
    a: fp8_fnuz
    d: bf16
    scale: block
    tile: 48x16x1024
    waves: 1x1
    stream_k: true
    waves_k: 4
    prefer_for: [4096x16x14336, 6144x16x4096, 6144x32x4096, 8192x16x8192, 8192x16x28672, 28672x16x4096]
  - only_on: [gfx942]
    a: fp8_fnuz
    d: bf16
    scale: block
    tile: 48x64x512
    waves: 1x4
    prefer_for: [6144x128x4096, 8192x64x1024, 28672x64x4096]
  - only_on: [gfx942]
    a: f16
    d: f16
    tile: 64x16x128
    waves: 4x1
    split_k: 4
    prefer_for: [4096x16x14336, 6144x16x4096, 8192x16x8192, 8192x16x28672, 28672x16x4096]
  - only_on: [gfx942]
    a: f16
    d: f16
    tile: 64x32x128
    waves: 2x2
    stream_k: true
    prefer_for: [1280x64x8192, 2112x64x7168, 4096x32x14336, 6144x32x4096, 8192x32x8192, 8192x32x28672,
      8192x64x1024, 28672x32x4096]
  - only_on: [gfx942]
    a: fp8_fnuz
    d: bf16
    scale: any
    tile: 64x32x256
    waves: 2x2
    prefer_for: [8192x64x1024, 8192x128x1024, 28672x32x4096]
  - only_on: [gfx942]
    a: fp8_fnuz
    d: bf16
    scale: any
    tile: 64x32x256
    waves: 2x2
    split_k: 4
    prefer_for: [1280x128x8192, 2112x64x7168, 4096x16x14336, 4096x32x14336, 6144x32x4096, 8192x32x8192,
      8192x32x28672]
  - only_on: [gfx942]
    a: i8
    d: bf16
    scale: any
    tile: 64x32x256
    waves: 2x2
    prefer_for: [8192x64x1024, 8192x128x1024, 28672x32x4096]
  - only_on: [gfx942]
    a: i8
    d: bf16
    scale: any
    tile: 64x32x256
    waves: 2x2
    split_k: 4
    prefer_for: [1280x128x8192, 2112x64x7168, 4096x16x14336, 4096x32x14336, 6144x32x4096, 8192x32x8192,
      8192x32x28672]
  - only_on: [gfx942]
    a: fp8_fnuz
    d: bf16
    scale: block
    tile: 64x32x512
    waves: 2x2
    split_k: 4
    prefer_for: [1280x64x8192, 2112x64x7168, 4096x32x14336, 8192x32x8192, 8192x32x28672]
  - only_on: [gfx942]
    a: f16
    d: f16
    tile: 64x64x256
    waves: 2x2
    stream_k: true
    prefer_for: [256x1024x7168, 1280x128x8192, 2112x128x7168, 4096x64x14336, 6144x64x4096, 8192x128x1024]
  - only_on: [gfx942]
    a: fp8_fnuz
    d: bf16
    scale: block
    tile: 64x64x256
    waves: 2x2
    prefer_for: [8192x128x1024]
  - only_on: [gfx942]
    a: fp8_fnuz
    d: bf16
    scale: any
    tile: 64x64x256
    waves: 2x2
    split_k: 4
    prefer_for: [256x1024x7168, 2112x128x7168, 4096x64x14336, 6144x64x4096, 8192x64x8192]
  - only_on: [gfx942]
    a: fp8_fnuz
    d: bf16
    scale: block
    tile: 64x64x256
    waves: 2x2
    split_k: 4
    prefer_for: [256x1024x7168, 1280x128x8192, 2112x128x7168, 4096x64x14336, 6144x64x4096, 8192x64x8192]
  - only_on: [gfx942]
    a: i8
    d: bf16
    scale: any
    tile: 64x64x256
    waves: 2x2
    split_k: 4
    prefer_for: [256x1024x7168, 2112x128x7168, 4096x64x14336, 6144x64x4096, 8192x64x8192]
  - only_on: [gfx942]
    a: f16
    d: f16
    tile: 128x64x128
    waves: 2x2
    stream_k: true
    prefer_for: [4096x128x14336, 6144x128x4096, 8192x64x8192, 8192x64x28672, 8192x128x8192, 28672x64x4096]
  - only_on: [gfx942]
    a: fp8_fnuz
    d: bf16
    scale: any
    tile: 128x64x256
    waves: 2x2
    prefer_for: [256x8192x7168, 2112x1024x7168, 28672x64x4096]
  - only_on: [gfx942]
    a: fp8_fnuz
    d: bf16
    scale: any
    tile: 128x64x256
    waves: 2x2
    stream_k: true
    prefer_for: [1280x1024x8192, 4096x128x14336, 6144x128x4096, 8192x64x28672, 8192x128x8192,
      8192x128x28672, 28672x128x4096]
  - only_on: [gfx942]
    a: fp8_fnuz
    d: bf16
    scale: block
    tile: 128x64x256
    waves: 2x2
    stream_k: true
    prefer_for: [256x8192x7168, 1280x1024x8192, 2112x1024x7168, 4096x128x14336, 8192x64x28672,
      8192x128x8192, 8192x128x28672]
  - only_on: [gfx942]
    a: i8
    d: bf16
    scale: any
    tile: 128x64x256
    waves: 2x2
    stream_k: true
    prefer_for: [256x8192x7168, 1280x1024x8192, 2112x1024x7168, 4096x128x14336, 6144x128x4096,
      8192x64x28672, 8192x128x8192, 8192x128x28672, 28672x64x4096, 28672x128x4096]
  - only_on: [gfx942]
    a: f16
    d: f16
    tile: 128x128x128
    waves: 2x2
    stream_k: true
    prefer_for: [256x8192x7168, 1280x1024x8192, 2112x1024x7168, 8192x128x28672, 28672x128x4096]
  - only_on: [gfx942]
    a: fp8_fnuz
    d: bf16
    scale: block
    tile: 128x128x128
    waves: 1x4
    prefer_for: [1280x8192x8192, 4096x1024x14336, 28672x128x4096]
  - only_on: [gfx942]
    a: i8
    d: bf16
    scale: any
    tile: 192x192x128
    waves: 2x4
    prefer_for: [1280x8192x8192, 6144x1024x4096, 8192x1024x1024, 8192x1024x8192]
  - only_on: [gfx942]
    a: f16
    d: f16
    tile: 256x128x64
    waves: 4x2
    prefer_for: [6144x1024x4096, 8192x1024x1024, 8192x8192x1024]
  - only_on: [gfx942]
    a: fp8_fnuz
    d: bf16
    scale: any
    tile: 256x128x128
    waves: 2x4
    prefer_for: [6144x1024x4096, 8192x1024x1024, 8192x1024x8192, 8192x8192x1024, 28672x1024x4096]
  - only_on: [gfx942]
    a: fp8_fnuz
    d: bf16
    scale: block
    tile: 256x128x128
    waves: 2x4
    prefer_for: [2112x8192x7168, 4096x8192x14336, 6144x1024x4096, 6144x8192x4096, 8192x1024x1024,
      8192x1024x8192, 8192x1024x28672, 8192x8192x1024, 8192x8192x8192, 8192x8192x28672, 28672x1024x4096,
      28672x8192x4096]
  - only_on: [gfx942]
    a: i8
    d: bf16
    scale: any
    tile: 256x224x128
    waves: 4x2
    prefer_for: [4096x8192x14336, 6144x8192x4096, 8192x8192x1024, 8192x8192x8192, 28672x1024x4096]
  - only_on: [gfx942]
    a: f16
    d: f16
    tile: 256x256x64
    waves: 2x2
    stream_k: true
    prefer_for: [1280x8192x8192, 2112x8192x7168, 4096x1024x14336, 4096x8192x14336, 6144x8192x4096,
      8192x1024x8192, 8192x1024x28672, 8192x8192x8192, 8192x8192x28672, 28672x1024x4096, 28672x8192x4096]
  - only_on: [gfx942]
    a: fp8_fnuz
    d: bf16
    scale: any
    tile: 256x256x128
    waves: 2x2
    stream_k: true
    prefer_for: [1280x8192x8192, 2112x8192x7168, 4096x1024x14336, 4096x8192x14336, 6144x8192x4096,
      8192x1024x28672, 8192x8192x8192, 8192x8192x28672, 28672x8192x4096]
  - only_on: [gfx942]
    a: i8
    d: bf16
    scale: any
    tile: 256x256x128
    waves: 2x2
    stream_k: true
    prefer_for: [2112x8192x7168, 4096x1024x14336, 8192x1024x28672, 8192x8192x28672, 28672x8192x4096]
  - only_on: [gfx950]
    a: f16
    d: f16
    tile: 16x16x512
    waves: 1x1
    stream_k: true
    waves_k: 4
    prefer_for: [128x16x4096, 128x64x4096, 256x16x7168, 256x32x7168, 1280x16x8192]
  - only_on: [gfx950]
    a: fp8
    d: bf16
    scale: any
    tile: 16x16x1024
    waves: 1x1
    waves_k: 4
    prefer_for: [128x16x4096, 128x64x4096, 256x16x7168, 256x32x7168, 256x64x7168, 256x128x7168,
      1280x16x8192, 1280x32x8192, 2112x16x7168, 4096x16x14336]
  - only_on: [gfx950]
    a: fp8
    d: bf16
    scale: block
    tile: 16x16x1024
    waves: 1x1
    waves_k: 4
    prefer_for: [128x16x4096, 128x64x4096, 256x128x7168, 1280x16x8192, 1280x32x8192, 1280x64x8192,
      2112x16x7168, 2112x32x7168, 4096x16x14336, 6144x16x4096]
  - only_on: [gfx950]
    a: i8
    d: bf16
    scale: any
    tile: 16x16x1024
    waves: 1x1
    waves_k: 4
    prefer_for: [128x16x4096, 128x64x4096, 256x128x7168, 1280x16x8192, 1280x32x8192, 2112x16x7168,
      4096x16x14336]
  - only_on: [gfx950]
    a: mxfp4
    d: bf16
    plain_scales: true
    tile: 16x16x1024
    waves: 1x1
    waves_k: 4
    prefer_for: [256x16x7168, 256x32x7168, 256x64x7168, 256x128x7168, 2112x16x7168, 2112x32x7168]
  - only_on: [gfx950]
    a: mxfp4
    d: bf16
    tile: 16x16x1024
    waves: 1x1
    waves_k: 4
    prefer_for: [256x16x7168, 256x32x7168, 256x64x7168, 256x128x7168, 2112x16x7168, 2112x32x7168]
  - only_on: [gfx950]
    a: mxfp4
    d: bf16
    plain_scales: true
    tile: 16x16x2048
    waves: 1x1
    waves_k: 4
    prefer_for: [128x16x4096, 128x64x4096, 1280x16x8192, 1280x32x8192, 4096x16x14336]
  - only_on: [gfx950]
    a: mxfp4
    d: bf16
    tile: 16x16x2048
    waves: 1x1
    waves_k: 4
    prefer_for: [128x16x4096, 128x64x4096, 1280x16x8192, 1280x32x8192, 4096x16x14336]
  - only_on: [gfx950]
    a: fp8
    d: bf16
    scale: block
    tile: 32x16x512
    waves: 2x1
    stream_k: true
    waves_k: 2
    prefer_for: [256x16x7168, 256x32x7168, 256x64x7168, 4096x32x14336, 8192x16x1024, 8192x16x8192,
      8192x16x28672]
  - only_on: [gfx950]
    a: i8
    d: bf16
    scale: any
    tile: 32x16x512
    waves: 2x1
    stream_k: true
    waves_k: 2
    prefer_for: [256x16x7168, 256x32x7168, 256x64x7168]
  - only_on: [gfx950]
    a: fp8
    d: bf16
    scale: any
    tile: 32x16x1024
    waves: 2x1
    waves_k: 2
    prefer_for: [1280x64x8192, 2112x32x7168, 4096x32x14336, 6144x16x4096, 8192x16x1024, 8192x16x8192,
      8192x16x28672]
  - only_on: [gfx950]
    a: i8
    d: bf16
    scale: any
    tile: 32x16x1024
    waves: 2x1
    waves_k: 2
    prefer_for: [1280x64x8192, 2112x32x7168, 4096x32x14336, 6144x16x4096, 8192x16x1024, 8192x16x8192,
      8192x16x28672]
  - only_on: [gfx950]
    a: mxfp4
    d: bf16
    plain_scales: true
    tile: 32x16x2048
    waves: 2x1
    waves_k: 2
    prefer_for: [1280x64x8192, 4096x32x14336, 6144x16x4096, 8192x16x8192, 8192x16x28672]
  - only_on: [gfx950]
    a: mxfp4
    d: bf16
    tile: 32x16x2048
    waves: 2x1
    waves_k: 2
    prefer_for: [1280x64x8192, 4096x32x14336, 6144x16x4096, 8192x16x8192, 8192x16x28672]
  - only_on: [gfx950]
    a: f16
    d: f16
    tile: 32x32x256
    waves: 2x2
    stream_k: true
    prefer_for: [256x64x7168, 256x128x7168, 1280x32x8192, 1280x64x8192, 2112x32x7168, 4096x32x14336,
      6144x32x4096, 8192x16x1024, 8192x32x1024, 8192x32x8192]
  - only_on: [gfx950]
    a: fp8
    d: bf16
    scale: block
    tile: 32x32x1024
    waves: 1x1
    waves_k: 4
    prefer_for: [256x1024x7168, 6144x32x4096, 8192x32x8192, 8192x32x28672]
  - only_on: [gfx950]
    a: fp8
    d: bf16
    scale: any
    tile: 32x32x1024
    waves: 2x2
    prefer_for: [256x1024x7168, 1280x128x8192, 2112x64x7168, 4096x64x14336, 6144x32x4096, 8192x32x1024,
      8192x32x8192, 8192x32x28672]
  - only_on: [gfx950]
    a: i8
    d: bf16
    scale: any
    tile: 32x32x1024
    waves: 2x2
    prefer_for: [256x1024x7168, 1280x128x8192, 2112x64x7168, 4096x64x14336, 6144x32x4096, 8192x32x1024,
      8192x32x8192, 8192x32x28672]
  - only_on: [gfx950]
    a: mxfp4
    d: bf16
    tile: 32x32x1024
    waves: 2x2
    prefer_for: [256x1024x7168, 1280x128x8192, 2112x64x7168, 4096x64x14336, 6144x32x4096, 8192x16x1024,
      8192x32x1024, 8192x32x8192, 8192x32x28672]
  - only_on: [gfx950]
    a: mxfp4
    d: bf16
    plain_scales: true
    tile: 32x32x1024
    waves: 2x2
    prefer_for: [256x1024x7168, 1280x128x8192, 2112x64x7168, 4096x64x14336, 6144x32x4096, 8192x16x1024,
      8192x32x1024, 8192x32x8192, 8192x32x28672]
  - only_on: [gfx950]
    a: f16
    d: f16
    tile: 48x64x256
    waves: 1x4
    prefer_for: [6144x128x4096, 8192x64x1024]
  - only_on: [gfx950]
    a: fp8
    d: bf16
    scale: block
    tile: 48x64x256
    waves: 1x4
    prefer_for: [1280x1024x8192, 2112x1024x7168, 6144x128x4096, 8192x128x1024, 8192x128x8192]
  - only_on: [gfx950]
    a: fp8
    d: bf16
    scale: block
    tile: 48x64x256
    waves: 1x4
    split_k: 4
    prefer_for: [1280x128x8192, 2112x64x7168, 2112x128x7168, 4096x64x14336]
  - only_on: [gfx950]
    a: f16
    d: f16
    tile: 64x16x256
    waves: 4x1
    split_k: 4
    prefer_for: [2112x16x7168, 4096x16x14336, 6144x16x4096, 8192x16x8192, 8192x16x28672]
  - only_on: [gfx950]
    a: fp8
    d: bf16
    scale: any
    tile: 64x32x512
    waves: 2x2
    prefer_for: [2112x128x7168, 6144x64x4096, 8192x64x1024, 8192x64x8192, 28672x16x4096, 28672x32x4096]
  - only_on: [gfx950]
    a: fp8
    d: bf16
    scale: block
    tile: 64x32x512
    waves: 2x2
    prefer_for: [6144x64x4096, 8192x32x1024, 8192x64x1024, 8192x64x8192, 28672x16x4096, 28672x32x4096]
  - only_on: [gfx950]
    a: i8
    d: bf16
    scale: any
    tile: 64x32x512
    waves: 2x2
    prefer_for: [2112x128x7168, 4096x128x14336, 6144x64x4096, 8192x64x1024, 8192x64x8192, 8192x64x28672,
      28672x16x4096, 28672x32x4096]
  - only_on: [gfx950]
    a: mxfp4
    d: bf16
    tile: 64x32x1024
    waves: 2x2
    prefer_for: [2112x128x7168, 4096x128x14336, 6144x64x4096, 8192x64x1024, 8192x64x8192, 8192x64x28672]
  - only_on: [gfx950]
    a: mxfp4
    d: bf16
    plain_scales: true
    tile: 64x32x1024
    waves: 2x2
    prefer_for: [2112x128x7168, 4096x128x14336, 6144x64x4096, 8192x64x1024, 8192x64x8192, 8192x64x28672,
      28672x16x4096, 28672x32x4096]
  - only_on: [gfx950]
    a: f16
    d: f16
    tile: 64x64x128
    waves: 2x2
    stream_k: true
    prefer_for: [256x1024x7168, 1280x128x8192, 2112x64x7168, 2112x128x7168, 4096x64x14336, 6144x64x4096,
      8192x128x1024]
  - only_on: [gfx950]
    a: fp8
    d: bf16
    scale: any
    tile: 64x64x512
    waves: 2x2
    prefer_for: [6144x128x4096, 8192x128x1024, 8192x128x8192]
  - only_on: [gfx950]
    a: i8
    d: bf16
    scale: any
    tile: 64x64x512
    waves: 2x2
    prefer_for: [6144x128x4096, 8192x128x1024, 8192x128x8192, 8192x128x28672]
  - only_on: [gfx950]
    a: mxfp4
    d: bf16
    plain_scales: true
    tile: 64x64x1024
    waves: 2x2
    prefer_for: [6144x128x4096, 8192x128x1024, 8192x128x8192, 8192x128x28672]
  - only_on: [gfx950]
    a: mxfp4
    d: bf16
    tile: 128x32x512
    waves: 2x2
    prefer_for: [6144x128x4096, 8192x128x1024, 8192x128x8192, 8192x128x28672, 28672x16x4096, 28672x32x4096]
  - only_on: [gfx950]
    a: f16
    d: f16
    tile: 128x64x128
    waves: 2x2
    prefer_for: [28672x16x4096, 28672x32x4096, 28672x64x4096]
  - only_on: [gfx950]
    a: f16
    d: f16
    tile: 128x64x128
    waves: 2x2
    split_k: 4
    prefer_for: [4096x128x14336, 8192x32x28672, 8192x64x8192, 8192x64x28672]
  - only_on: [gfx950]
    a: fp8
    d: bf16
    scale: any
    tile: 128x64x256
    waves: 2x2
    stream_k: true
    prefer_for: [256x8192x7168, 1280x1024x8192, 4096x128x14336, 8192x64x28672, 8192x128x28672,
      28672x64x4096]
  - only_on: [gfx950]
    a: fp8
    d: bf16
    scale: block
    tile: 128x64x256
    waves: 2x2
    prefer_for: [256x8192x7168, 28672x64x4096]
  - only_on: [gfx950]
    a: fp8
    d: bf16
    scale: block
    tile: 128x64x256
    waves: 2x2
    split_k: 4
    prefer_for: [4096x128x14336, 8192x64x28672, 8192x128x28672]
  - only_on: [gfx950]
    a: i8
    d: bf16
    scale: any
    tile: 128x64x256
    waves: 2x2
    prefer_for: [256x8192x7168, 1280x1024x8192, 28672x64x4096]
  - only_on: [gfx950]
    a: mxfp4
    d: bf16
    tile: 128x64x512
    waves: 2x2
    prefer_for: [256x8192x7168, 1280x1024x8192, 28672x64x4096]
  - only_on: [gfx950]
    a: mxfp4
    d: bf16
    plain_scales: true
    tile: 128x64x512
    waves: 2x2
    prefer_for: [256x8192x7168, 1280x1024x8192, 28672x64x4096]
  - only_on: [gfx950]
    a: f16
    d: f16
    tile: 128x128x128
    waves: 2x2
    stream_k: true
    prefer_for: [256x8192x7168, 1280x1024x8192, 2112x1024x7168, 4096x1024x14336, 8192x128x8192,
      8192x128x28672, 28672x128x4096]
  - only_on: [gfx950]
    a: fp8
    d: bf16
    scale: block
    tile: 128x128x128
    waves: 1x4
    prefer_for: [1280x8192x8192, 2112x8192x7168, 4096x1024x14336, 6144x1024x4096, 28672x128x4096]
  - only_on: [gfx950]
    a: fp8
    d: bf16
    scale: any
    tile: 128x128x256
    waves: 2x2
    prefer_for: [2112x1024x7168, 4096x1024x14336, 28672x128x4096]
  - only_on: [gfx950]
    a: i8
    d: bf16
    scale: any
    tile: 128x128x256
    waves: 2x2
    prefer_for: [2112x1024x7168, 4096x1024x14336, 8192x1024x1024, 28672x128x4096]
  - only_on: [gfx950]
    a: mxfp4
    d: bf16
    tile: 128x128x512
    waves: 2x2
    prefer_for: [2112x1024x7168, 4096x1024x14336, 28672x128x4096]
  - only_on: [gfx950]
    a: mxfp4
    d: bf16
    plain_scales: true
    tile: 128x128x512
    waves: 2x2
    prefer_for: [2112x1024x7168, 4096x1024x14336, 28672x128x4096]
  - only_on: [gfx950]
    a: fp8
    d: bf16
    scale: any
    tile: 224x256x128
    waves: 2x4
    prefer_for: [1280x8192x8192, 2112x8192x7168, 28672x1024x4096]
  - only_on: [gfx950]
    a: f16
    d: f16
    tile: 256x128x64
    waves: 4x2
    prefer_for: [6144x1024x4096, 8192x1024x1024, 8192x1024x8192]
  - only_on: [gfx950]
    a: fp8
    d: bf16
    scale: any
    tile: 256x128x128
    waves: 2x4
    prefer_for: [6144x1024x4096, 8192x1024x1024, 8192x1024x8192]
  - only_on: [gfx950]
    a: fp8
    d: bf16
    scale: block
    tile: 256x128x128
    waves: 2x4
    prefer_for: [4096x8192x14336, 6144x8192x4096, 8192x1024x1024, 8192x1024x8192, 8192x1024x28672,
      8192x8192x1024, 8192x8192x8192, 8192x8192x28672, 28672x1024x4096, 28672x8192x4096]
  - only_on: [gfx950]
    a: i8
    d: bf16
    scale: any
    tile: 256x128x128
    waves: 4x2
    prefer_for: [2112x8192x7168, 6144x1024x4096, 8192x1024x8192, 8192x1024x28672]
  - only_on: [gfx950]
    a: mxfp4
    d: bf16
    plain_scales: true
    tile: 256x128x256
    waves: 2x2
    prefer_for: [6144x1024x4096, 8192x1024x1024, 8192x1024x8192, 8192x1024x28672]
  - only_on: [gfx950]
    a: mxfp4
    d: bf16
    tile: 256x128x256
    waves: 4x2
    prefer_for: [2112x8192x7168, 6144x1024x4096, 8192x1024x1024, 8192x1024x8192, 8192x1024x28672]
  - only_on: [gfx950]
    a: f16
    d: f16
    tile: 256x256x64
    waves: 2x2
    stream_k: true
    prefer_for: [1280x8192x8192, 2112x8192x7168, 4096x8192x14336, 6144x8192x4096, 8192x1024x28672,
      8192x8192x1024, 8192x8192x8192, 8192x8192x28672, 28672x1024x4096, 28672x8192x4096]
  - only_on: [gfx950]
    a: fp8
    d: bf16
    scale: any
    tile: 256x256x128
    waves: 2x2
    stream_k: true
    prefer_for: [4096x8192x14336, 6144x8192x4096, 8192x1024x28672, 8192x8192x1024, 8192x8192x8192,
      8192x8192x28672, 28672x8192x4096]
  - only_on: [gfx950]
    a: i8
    d: bf16
    scale: any
    tile: 256x256x128
    waves: 4x2
    prefer_for: [1280x8192x8192, 4096x8192x14336, 6144x8192x4096, 8192x8192x1024, 8192x8192x8192,
      8192x8192x28672, 28672x1024x4096, 28672x8192x4096]
  - only_on: [gfx950]
    a: mxfp4
    d: bf16
    tile: 256x256x256
    waves: 2x4
    prefer_for: [1280x8192x8192, 4096x8192x14336, 6144x8192x4096, 8192x8192x1024, 8192x8192x8192,
      8192x8192x28672, 28672x1024x4096, 28672x8192x4096]
  - only_on: [gfx950]
    a: mxfp4
    d: bf16
    plain_scales: true
    tile: 256x256x256
    waves: 2x4
    prefer_for: [1280x8192x8192, 2112x8192x7168, 4096x8192x14336, 6144x8192x4096, 8192x8192x1024,
      8192x8192x8192, 8192x8192x28672, 28672x1024x4096, 28672x8192x4096]
