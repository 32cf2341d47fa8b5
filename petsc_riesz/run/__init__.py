"""`solve`, the run that observers see, and its `Result`."""
