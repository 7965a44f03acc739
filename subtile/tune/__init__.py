"""Our kernels on the cycle model, and the choice of the best for each size. See docs/tuning.md."""
