"""Generated problems and their solvers."""
