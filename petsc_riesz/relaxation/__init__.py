"""The Jacobi weight: bounds from the symbol, and the Gaussian process that predicts it."""
