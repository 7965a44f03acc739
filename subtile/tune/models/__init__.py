"""A model's weight GEMMs, from its `config.json`. This package needs PyTorch and transformers."""
