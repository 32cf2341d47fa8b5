"""Linear problems, solved for all times at once in a small space."""
