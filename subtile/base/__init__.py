"""What every other package may use: errors, rounding, the version, and reading users' files."""
