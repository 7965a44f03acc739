"""The best kernel for each size, profiles, and the speed model's fit. See docs/tuning.md."""
