"""MultigridPC: a PCMG on matrix-free levels, banded or Galerkin."""
