# The candidates for specs/square.yaml and specs/llm.yaml. docs/tuning.md has the commands.
targets: [gfx942, gfx950]
defaults: {a: bf16, d: bf16, layout: TN}
solutions:
  - tile: [256x256x64, 256x224x64, 256x192x64, 256x128x64, 192x192x64, 160x160x64, 128x128x64, 256x256x32]
    waves: [2x2, 4x2]
  - tile: [128x128x128, 128x96x64, 128x64x64, 128x64x128, 96x96x64, 96x96x128, 64x64x64, 64x64x128]
    waves: 2x2
    split_k: [1, 2, 4]
  - tile: [64x32x128, 64x32x256, 32x32x128, 32x32x256]
    waves: 2x2
    split_k: [1, 4]
  - tile: [128x16x128, 64x16x128, 64x16x256]
    waves: 4x1
    split_k: [1, 4]
  - tile: [16x16x256, 16x16x512]
    waves: 1x1
