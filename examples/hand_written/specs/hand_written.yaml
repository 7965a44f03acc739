targets: [gfx942, gfx950]
defaults: {a: f16, d: f32, layout: TN, tile: 16x16x16, waves: 1x1}
solutions:
  - source: kernels/one_wave.s
    label: one_wave
    arguments: [a, b, d, k, 2 * ld_a, 2 * ld_b, 4 * ld_d]
    grid: [m // 16, n // 16]
    limits: {m_multiple: 16, n_multiple: 16, k_multiple: 16, min_k: 16}
  # A generated kernel takes the problems that are beyond those limits.
  - {tile: 128x128x64, waves: 2x2}
