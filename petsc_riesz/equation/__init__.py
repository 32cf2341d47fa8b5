"""A `Problem` on a grid: its fields, reactions and points."""
