"""What every other package may use: errors, rounding and the version."""
