"""subtile builds, checks and runs AMD GPU GEMM kernel libraries."""
