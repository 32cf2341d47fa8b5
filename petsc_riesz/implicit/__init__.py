"""One implicit stage, or a steady problem: the system, and Newton's method on it."""
