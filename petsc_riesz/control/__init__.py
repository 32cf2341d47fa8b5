"""The schedule of a run, the length of its steps, and its error in time."""
