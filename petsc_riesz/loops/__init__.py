"""Compiled loops and planned FFTs on plain arrays. They know of no grid, scheme or rank."""
