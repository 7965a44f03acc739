# yaml-language-server: $schema=spec.schema.json
# Block-scaled MX types. Every 32 elements along K share one scale.
targets: [gfx950]
defaults: {d: bf16, layout: TN, waves: 2x2}
solutions:
  - {a: mxfp4, tile: [256x256x256, 128x128x256, 64x32x256]}
  - {a: [mxfp8, mxfp6], tile: [256x256x128, 128x128x256, 64x32x256]}
  - {a: mxfp6, tile: 192x192x256}
  - {a: [mxbf8, mxbf6], tile: 128x128x256}
  - {a: [mxfp8, mxfp6, fp8], b: mxfp4, tile: 128x128x256}
  - {a: mxfp4, tile: 128x128x128, mfma: 32x32x64}
  # K strided, with transposed reads.
  - {a: mxfp4, layout: [NN, NT, TT], tile: 256x256x256}
  - {a: mxfp8, layout: [NN, NT, TT], tile: 256x256x128}
  - {a: mxfp6, layout: [NN, NT, TT], tile: 128x128x128}
