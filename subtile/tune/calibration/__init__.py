"""Fitting the speed model's constants to times that were measured on GPUs."""
