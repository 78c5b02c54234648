"""Whether a case's targets respect the symmetry of what a model is told."""
