"""The checks that `check=False` turns off: waits, wait states and LDS races."""
