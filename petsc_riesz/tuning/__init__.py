"""Measuring the best ω, and training the Gaussian process on it. `python -m petsc_riesz.tuning` does both."""
