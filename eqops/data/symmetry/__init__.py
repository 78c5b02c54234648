"""Whether a case's targets respect the symmetry of its shape and inputs."""
