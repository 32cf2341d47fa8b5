"""The petsc-riesz command, with a file for each subcommand."""
